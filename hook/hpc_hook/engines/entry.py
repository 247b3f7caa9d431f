"""From the guard to an engine's entry point: `start.py GUARD CALLER_PID MODE [ARGUMENT...]`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

from hpc_hook import rules
from hpc_hook.base.errors import fault
from hpc_hook.diagnosis.causes.hook import HOOK_FAILED
from hpc_hook.engines import STAND_ASIDE, START, Call
from hpc_hook.engines.user import tell
from hpc_hook.host import state
from hpc_hook.linux import descriptors
from hpc_hook.linux.errands import attempt
from hpc_hook.reports import send_to_syslog

_MODULES = {
    "precreate": "podman",
    "runtime": "wrapper",
    "prestart": "stages",
    "poststop": "stages",
    "enroot": "enroot",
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
        _confess(error, call.caller_pid if mode == "precreate" else None)
        status = STAND_ASIDE
    os._exit(status)  # Nothing is buffered, and tearing the interpreter down takes a while.


def _confess(error: Exception, listener: int | None) -> None:
    evidence = fault(error)
    finding = HOOK_FAILED.finding("warning", evidence)
    line = f"warning: {finding.message} [{finding.id}]: {evidence}"
    attempt(lambda: send_to_syslog(line, "warning"))
    tell([finding], listener)
