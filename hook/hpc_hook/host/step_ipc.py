"""The IPC namespace that the containers of one step share on a node.

A bind mount in podman's own mount namespace keeps it, so no process has to. The step's folder has
that mount, and a file for each container that names a process which stands for it.
"""

from __future__ import annotations

import errno
import fcntl
import os
import time

from hpc_hook.base.hints import Callable
from hpc_hook.host import state
from hpc_hook.linux import libc, syscalls
from hpc_hook.linux.errands import attempt
from hpc_hook.linux.files import read_optional
from hpc_hook.linux.processes import identity, is_running

_MOUNT, _MEMBER = "namespace", "container-"
_LOCK_SECONDS, _GLANCE_SECONDS = 5, 0.005
_CLONE_NEWIPC, _MNT_DETACH, _UMOUNT_NOFOLLOW, _IPC_RMID = 0x08000000, 2, 8, 0
_FIRST_ROUND_OF_IDS = 64


def hold(path: str, container: str, pid: int) -> None:
    """Have the namespace at `path`, and keep it for a container while the process `pid` runs."""
    step = os.path.dirname(path)
    steps = os.path.dirname(step)

    def join() -> None:
        _sweep(steps)
        if not os.path.exists(step):
            os.makedirs(step, 0o700)
            _create(path)
        elif not os.path.ismount(path):
            # A second namespace would split the step, whose ranks then wait for each other.
            raise OSError(errno.EXDEV, "the step's other containers are under another podman")
        with open(f"{step}/{_MEMBER}{container}", "w") as file:
            file.write(identity(pid) or "")

    _locked(steps, join)


def release(path: str, container: str) -> None:
    """Let go for a container that has ended. The last one removes the namespace."""
    step = os.path.dirname(path)

    def leave() -> None:
        if os.path.exists(member := f"{step}/{_MEMBER}{container}"):
            os.unlink(member)
        _sweep(os.path.dirname(step))

    _locked(os.path.dirname(step), leave)


def sweep(steps: str) -> None:
    """Remove what killed steps have left, if that can be done without delay."""
    attempt(lambda: _locked(steps, lambda: _sweep(steps)))


def _locked(steps: str, work: Callable[[], None]) -> None:
    folder = state.open_private(os.path.dirname(steps))
    try:
        deadline = time.monotonic() + _LOCK_SECONDS
        while not _try_lock(folder):
            if time.monotonic() > deadline:
                raise OSError(errno.ETIMEDOUT, "another start keeps its lock", steps)
            time.sleep(_GLANCE_SECONDS)
        work()
    finally:
        os.close(folder)


def _try_lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _create(path: str) -> None:
    """Make the namespace and bind it. The hook stays in it, since it uses no IPC itself."""
    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o400))
    syscalls.unshare(_CLONE_NEWIPC)
    # A rank outside the namespace offers its peers a small number for a segment. With those ids
    # used up, attaching it fails and Open MPI turns to TCP, where a wrong segment would hang it.
    for _ in range(_FIRST_ROUND_OF_IDS):
        libc.call("shmctl", libc.call("shmget", 0, 1, 0o600), _IPC_RMID, 0)
    syscalls.mount("/proc/self/ns/ipc", path, "", syscalls.MS_BIND)


def _sweep(steps: str) -> None:
    if not os.path.isdir(steps):
        return
    for step in [f"{steps}/{name}" for name in os.listdir(steps)]:
        files = [f"{step}/{name}" for name in os.listdir(step)]
        if not any(map(_is_live_member, files)):
            if os.path.ismount(mount := f"{step}/{_MOUNT}"):
                libc.call("umount2", mount, _MNT_DETACH | _UMOUNT_NOFOLLOW, path=mount)
            for file in files:
                os.unlink(file)  # That also ends a mount on it in any other mount namespace.
            os.rmdir(step)
    if not os.listdir(steps):
        os.rmdir(steps)


def _is_live_member(file: str) -> bool:
    text = read_optional(file) if os.path.basename(file).startswith(_MEMBER) else None
    pid, _, started = (text or "").partition("@")
    return pid.isdecimal() and started.isdecimal() and is_running(int(pid), int(started))
