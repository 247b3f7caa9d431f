"""Resize the tmpfs that an engine made for /dev/shm.

A new mount in its place would cut the container off from those that later join its IPC namespace.
"""

from __future__ import annotations

import os

from hpc_hook.findings import Finding
from hpc_hook.job.created import Created
from hpc_hook.linux import syscalls

_TMPFS_MAGIC = 0x01021994
_KEPT_FLAGS = os.ST_RDONLY | os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # As mount numbers them.


def apply(created: Created, source: str, size: int) -> list[Finding]:
    folder = os.open(source, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    status = os.fstatvfs(folder)
    is_tmpfs = syscalls.filesystem_magic(folder) == _TMPFS_MAGIC
    if is_tmpfs and status.f_blocks * status.f_frsize < size:
        flags = syscalls.MS_REMOUNT | status.f_flag & _KEPT_FLAGS
        syscalls.mount("", f"/proc/self/fd/{folder}", "", flags, f"size={size}")
    os.close(folder)
    return []
