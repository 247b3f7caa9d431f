"""`hpc-hook-runtime`, the wrapper around an OCI runtime."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from hpc_hook.engines import GUARD, START

RUNTIME_VARIABLE = "HPC_HOOK_RUNTIME"


def wrap_runtime() -> NoReturn:
    """Become the guard, which edits the bundle and then becomes the real runtime."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    runtime = os.environ.get(RUNTIME_VARIABLE) or "auto"
    os.execv("/bin/sh", ["sh", GUARD, sys.executable, START, "runtime", runtime, *sys.argv[1:]])
