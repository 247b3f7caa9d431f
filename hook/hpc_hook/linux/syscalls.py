"""The system calls that `os` lacks, named as the kernel names them."""

from __future__ import annotations

import os
import sys

from hpc_hook.linux import libc

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC = 1, 2, 4, 8
MS_REMOUNT, MS_BIND, MS_REC = 1 << 5, 1 << 12, 1 << 14
MS_SLAVE = 1 << 19
CLONE_NEWNS = 0x20000
RESOLVE_NO_MAGICLINKS, RESOLVE_IN_ROOT = 0x02, 0x10
PROC_SUPER_MAGIC = 0x9FA0

# Calls added since Linux 5.1 have one number on every architecture.
SYS_PIDFD_SEND_SIGNAL, SYS_PIDFD_OPEN, SYS_OPENAT2, SYS_PIDFD_GETFD = 424, 434, 437, 438
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_NAME = 1, 4, 15
SIGKILL = 9


def mount(source: str, target: str, kind: str, flags: int, data: str = "") -> None:
    libc.call("mount", source, target, kind, flags, data, path=target)


def setns(descriptor: int) -> None:
    libc.call("setns", descriptor, 0)


def unshare(flags: int) -> None:
    libc.call("unshare", flags)


def set_process_name(name: str) -> None:
    libc.call("prctl", PR_SET_NAME, name)


def become_dumpable() -> None:
    libc.call("prctl", PR_SET_DUMPABLE, 1)


def die_with_parent() -> None:
    libc.call("prctl", PR_SET_PDEATHSIG, SIGKILL)


def openat2(folder: int, path: str, flags: int, resolve: int) -> int:
    how = b"".join(n.to_bytes(8, sys.byteorder) for n in (flags | os.O_CLOEXEC, 0, resolve))
    arguments = SYS_OPENAT2, folder, path, how, len(how)
    return libc.call("syscall", *arguments, operation="openat2", path=path)


# A Python that was built against old kernel headers lacks its own forms of the next two.
def pidfd_open(pid: int) -> int:
    return libc.call("syscall", SYS_PIDFD_OPEN, pid, 0, operation="pidfd_open")


def pidfd_send_signal(pidfd: int, number: int) -> None:
    libc.call("syscall", SYS_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0, operation="pidfd_send_signal")


def pidfd_getfd(pidfd: int, descriptor: int) -> int:
    return libc.call("syscall", SYS_PIDFD_GETFD, pidfd, descriptor, 0, operation="pidfd_getfd")


def filesystem_magic(descriptor: int) -> int:
    statfs = (libc.long * 32)()  # f_type comes first; the rest is room for any libc's struct.
    libc.call("fstatfs", descriptor, statfs)
    return int(statfs[0])
