"""What a mount's source allows."""

from __future__ import annotations

import os

from hpc_hook.host import Host, fact
from hpc_hook.linux.errands import attempt

_FLAGS = {"ro": os.ST_RDONLY, "nosuid": os.ST_NOSUID, "nodev": os.ST_NODEV, "noexec": os.ST_NOEXEC}
# Enough for an automounter, and well within the time that planning may take.
_FIRST_SECONDS, _LATER_SECONDS = 5, 0.5


@fact("profiles.hangs", absent=False, compared=False)
def hangs(host: Host, path: str) -> bool:
    """Tell whether a path's filesystem gives no answer, as when its server is down."""
    has_waited = any(host.facts["profiles.hangs"].values())
    patience = _LATER_SECONDS if has_waited else _FIRST_SECONDS
    return attempt(lambda: os.path.exists(path) and os.statvfs(path).f_flag, patience) is None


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
