"""Tell a worker whose parent has died from a program that was meant to run on its own.

Both are orphans. A worker is known by the way in which its framework started it.
"""

from __future__ import annotations

import os

from hpc_hook.linux.files import MIB, read_optional
from hpc_hook.linux.processes import (
    Status,
    environment_of,
    is_init,
    is_service,
    open_files,
    open_flags,
)
from hpc_hook.rules.leaks.processes import Processes, share_a_pipe

# In the command lines of multiprocessing's `spawn` and `forkserver`, and of joblib.
_STARTED_AS = (
    "\0--multiprocessing-fork\0",
    "\0from multiprocessing.forkserver import main",
    "loky.backend.popen_loky_posix\0",
)
_TORCHRUN = "TORCHELASTIC_RUN_ID"


def is_abandoned(processes: Processes, status: Status, holds_gpu: bool) -> bool:
    """Whether this is surely a worker, and surely no longer with the process that started it."""
    if not status.parent or status.layout is None or not processes.may_have_adopted(status):
        return False
    if status.forked:
        return holds_gpu and _is_abandoned_fork(processes, status)
    if _is_torchruns(processes, status):
        return not _may_be_torchrun(processes, status.parent)
    # Python keeps a pipe open between a worker and its parent.
    if _is_hidden(processes, status.parent) or share_a_pipe(status.pid, status.parent):
        return False
    command = read_optional(f"/proc/{status.pid}/cmdline", 8 * MIB) or ""
    return any(sign in command for sign in _STARTED_AS) or _has_lost_sentinel(processes, status)


def is_orphan(processes: Processes, status: Status) -> bool:
    """Whether it may have been adopted, for whatever reason."""
    parent = processes.by_pid.get(status.parent)
    if not status.parent or is_init(status.pid) or is_service(status.pid):
        return False
    if parent and parent.layout and status.forked:
        return parent.layout != status.layout and processes.may_have_adopted(status)
    if parent and parent.name == "slurmstepd":
        return False  # A task, or something that Slurm will end with the step.
    return processes.is_reaper(status.parent) and processes.may_have_adopted(status)


def _is_abandoned_fork(processes: Processes, status: Status) -> bool:
    parent = processes.by_pid.get(status.parent)
    if (parent and parent.layout == status.layout) or _is_hidden(processes, status.parent):
        return False
    if not share_a_pipe(status.pid, status.parent) and _has_lost_sentinel(processes, status):
        return True
    # A parent that has run another program since the fork has another layout too.
    if not processes.is_reaper(status.parent) or is_service(status.pid):
        return False
    return not _may_be_daemon(processes, status)


def _is_hidden(processes: Processes, pid: int) -> bool:
    """Whether we cannot look into a parent that may well be the true one."""
    parent = processes.by_pid.get(pid)
    return parent is not None and parent.layout is None and not processes.is_reaper(pid)


def _has_lost_sentinel(processes: Processes, status: Status) -> bool:
    """multiprocessing gives a worker /dev/null to read, and a pipe to and one from its parent.

    This holds whatever title the worker has taken.
    """
    nulls = (fd for fd, path in open_files(status.pid).items() if fd > 2 and path == os.devnull)
    if not any(open_flags(status.pid, fd) & os.O_ACCMODE == os.O_RDONLY for fd in nulls):
        return False
    return processes.loose_ends(status) == {os.O_RDONLY, os.O_WRONLY}


def _may_be_daemon(processes: Processes, status: Status) -> bool:
    """A daemon starts a session, and may then fork again and let the session's leader end."""
    if status.session == status.pid:
        return True
    if status.session in processes.by_pid or status.group != status.session:
        return False
    if processes.twins(status):
        return False
    output = open_files(status.pid).get(1, os.devnull)
    if not output.startswith("/") or output.startswith(("/dev/pts/", "/dev/tty", "/memfd:")):
        return False  # It still writes to whoever started it.
    has_own_log = output == os.devnull or bool(open_flags(status.pid, 1) & os.O_APPEND)
    return has_own_log or status.pid == status.session + 1


def _is_torchruns(processes: Processes, status: Status) -> bool:
    """torchrun starts each rank in a session of its own, with a variable that it lacks itself."""
    if status.session != status.pid or _TORCHRUN not in environment_of(status.pid):
        return False
    return _TORCHRUN not in environment_of(status.parent) and not is_service(status.pid)


def _may_be_torchrun(processes: Processes, pid: int) -> bool:
    """torchrun is often a container's first process, and so a reaper too."""
    if not processes.is_reaper(pid):
        return True
    return "/libtorch" in (read_optional(f"/proc/{pid}/maps", 64 * MIB) or "")
