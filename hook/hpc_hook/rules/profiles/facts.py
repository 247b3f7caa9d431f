"""What a mount's source allows."""

from __future__ import annotations

import os

from hpc_hook.host import Host, fact

_FLAGS = {"ro": os.ST_RDONLY, "nosuid": os.ST_NOSUID, "nodev": os.ST_NODEV, "noexec": os.ST_NOEXEC}


@fact("profiles.mount_flags", absent=[], compared=False)
def mount_flags(host: Host, path: str) -> list[str]:
    """List the restrictions of the filesystem that holds a path."""
    flags = os.statvfs(path).f_flag
    return [name for name, flag in _FLAGS.items() if flags & flag]


@fact("profiles.can_make", absent=False, compared=False)
def can_make(host: Host, path: str) -> bool:
    """Tell whether this user could create a path that is missing."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK)
