"""From the guard to an engine's entry point: `start.py GUARD CALLER_PID MODE [ARGUMENT...]`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

from hpc_hook import rules
from hpc_hook.engines import STAND_ASIDE, START, Call
from hpc_hook.host import state
from hpc_hook.linux import descriptors

_MODULES = {
    "precreate": "podman",
    "runtime": "wrapper",
    "prestart": "stages",
    "poststop": "stages",
    "enroot": "enroot",
    "nvidia_failed": "enroot_audit",
}


def main() -> None:
    """Call the entry point that the guard names, and end with a status for the guard."""
    guard, caller_pid, mode, *arguments = sys.argv[1:]
    call = Call([guard, sys.executable, START], int(caller_pid), arguments)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # Ctrl-C is no crash.
    descriptors.answer_to_guard_on(1)
    try:
        state.use_cache()
        status = getattr(rules.module(f"engines.{_MODULES[mode]}"), mode)(call)
    except Exception as error:
        from hpc_hook.engines.fallback import confess

        confess(error, mode, call)
        status = STAND_ASIDE
    os._exit(status)  # Nothing is buffered, and tearing the interpreter down takes a while.
