"""End processes: TERM, a grace period, then KILL. No signal can reach a pid's next owner."""

from __future__ import annotations

import os
import time

from hpc_hook.base.hints import Mapping
from hpc_hook.linux import syscalls
from hpc_hook.linux.processes import is_running

TERMINATED, KILLED, DENIED, SURVIVED = "terminated", "killed", "denied", "survived"
_SIGKILL, _SIGTERM = 9, 15
# The driver takes a while to free a large context, and the process stays until then.
_KILL_SECONDS = 10
_POLL_SECONDS = 0.02


def end(started_by_pid: Mapping[int, int], grace: float) -> dict[int, str]:
    """End these processes, and say what became of each."""
    outcomes = dict.fromkeys(started_by_pid, SURVIVED)
    left = dict(started_by_pid)
    for number, seconds, outcome in (
        (_SIGTERM, grace, TERMINATED),
        (_SIGKILL, _KILL_SECONDS, KILLED),
    ):
        for pid in [pid for pid, started in left.items() if not _send(pid, started, number)]:
            outcomes[pid] = DENIED
            del left[pid]
        running = _wait(left, seconds)
        outcomes.update({pid: outcome for pid in left if pid not in running})
        left = running
    return outcomes


def _send(pid: int, started: int, number: int) -> bool:
    """False if we may not. The pidfd is opened first, so the check holds for what it names."""
    try:
        pidfd = syscalls.pidfd_open(pid)
    except OSError:
        if is_running(pid, started):
            raise
        return True
    try:
        if is_running(pid, started):
            syscalls.pidfd_send_signal(pidfd, number)
    except ProcessLookupError:
        pass
    except PermissionError:
        return False
    finally:
        os.close(pidfd)
    return True


def _wait(running: dict[int, int], seconds: float) -> dict[int, int]:
    deadline = time.monotonic() + seconds
    while True:
        running = {pid: started for pid, started in running.items() if is_running(pid, started)}
        if not running or time.monotonic() >= deadline:
            return running
        time.sleep(_POLL_SECONDS)
