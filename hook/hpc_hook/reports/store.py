"""Write a report into its user's folder, prune old ones, and count starts."""

from __future__ import annotations

import errno
import os
import stat
import time

from hpc_hook.base.hints import Any, Iterable
from hpc_hook.host import state
from hpc_hook.linux.files import write_atomically
from hpc_hook.linux.ids import outside, this_process

COUNTS = "counts"
FALLBACKS = "hook-failed"  # The counter beside those of the outcomes.
# For a user whose folder was private before the site named a group. Only a member could hand it on.
SHARED_SUFFIX = "-shared"
ALWAYS_KEPT, DAYS_KEPT = 200, 14
_NOBODY = 65534  # What root_squash makes of root, and a user namespace of a foreign group.
_MOST_REMOVED = 1000  # By one start.
_PRUNES_ONE_IN = 16


def stamp(seconds: float) -> str:
    """Format a time as the beginning of a report's id, by which names sort."""
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))


class Store:
    """One user's reports of this node. Every call may hang, so it belongs in an errand."""

    def __init__(self, fields: dict[str, Any], base: str | None, group: str | None) -> None:
        self._name = f"{fields['id']}.json"
        own = state.folder_of(fields["uid"], base)
        self._is_shared = bool(base and group and _hands_down(base, group))
        os.umask(0)  # A later chmod would cost a folder its setgid bit.
        folder = self._open(own)
        if self._is_shared and not os.fstat(folder).st_mode & stat.S_IRGRP:
            folder = self._open(own + SHARED_SUFFIX)
        # A folder for each node, so that nodes that share a filesystem prune only their own.
        self._folder = self._open(fields["node"], self._open("reports", folder))

    def open_report(self) -> int:
        """Open the stored copy of this report."""
        return os.open(self._name, os.O_RDONLY, dir_fd=self._folder)

    def write(self, data: bytes) -> None:
        """Store the report, or replace it."""
        write_atomically(self._name, data, 0o640 if self._is_shared else 0o600, self._folder)

    def prune(self, keep: int, expires: bool) -> None:
        """Remove all but the newest `keep`. With `expires`, old ones go before that many are in."""
        if expires and os.urandom(1)[0] % _PRUNES_ONE_IN:
            return  # Listing a full folder would double the cost of every start.
        # A draft, which another start may be writing, is as old as the report it becomes.
        others = sorted(set(os.listdir(self._folder)) - {self._name}, key=lambda n: n.lstrip("."))
        surplus = max(0, len(others) + 1 - keep)
        if expires:
            oldest = stamp(time.time() - DAYS_KEPT * 86400)
            surplus = max(surplus, sum(n.lstrip(".") < oldest for n in others[:-ALWAYS_KEPT]))
        for name in others[: min(surplus, _MOST_REMOVED)]:
            try:
                os.unlink(name, dir_fd=self._folder)
            except FileNotFoundError:
                pass  # Another start pruned it first.

    def _open(self, path: str, parent: int | None = None) -> int:
        """Open a folder, creating it. Anyone can plant one, so only we may be able to write it."""
        folder = state.open_or_make(path, 0o750 if self._is_shared else 0o700, parent)
        status = os.fstat(folder)
        is_squashed = self._is_shared and status.st_uid == _NOBODY and not this_process().rootless
        if not (status.st_uid == os.geteuid() or is_squashed) or status.st_mode & 0o027:
            raise PermissionError(errno.EACCES, "the folder is not private to its user", path)
        if status.st_mode & 0o050 and not self._is_shared:
            os.fchmod(folder, 0o700)  # The site has withdrawn the group.
        return folder


def _hands_down(base: str, group: str) -> bool:
    """Tell whether new files in a folder get this group, and not one of their user's own."""
    status, caller = os.stat(base), this_process()
    if not status.st_mode & stat.S_ISGID:
        return False
    if caller.rootless and status.st_gid == _NOBODY:
        return True  # Which foreign group it is cannot be seen from here. `doctor` checks that.
    return outside(status.st_gid, caller.gid_map) == gid_of(group)


def gid_of(group: str) -> int | None:
    """Look up a group by its name or its number."""
    import grp

    try:
        return int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
    except (KeyError, ValueError):
        return None


def count(uid: int, names: Iterable[str]) -> None:
    """Add one to each of these counters of the user's on this node.

    A counter is the size of its file. Appending needs no lock, and the guard can do it too.
    """
    folder = state.open_private(COUNTS, state.open_private(state.folder_of(uid)))
    for name in names:
        counter = os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600, dir_fd=folder)
        try:
            os.write(counter, b".")
        except OSError:
            if not os.fstat(counter).st_size:
                os.unlink(name, dir_fd=folder)
            raise
