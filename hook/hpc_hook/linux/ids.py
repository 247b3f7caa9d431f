"""User and group ids across user namespaces."""

from __future__ import annotations

import os

from hpc_hook.base.data import Record
from hpc_hook.linux.files import read_optional

IdMap = list[tuple[int, int, int]]  # (first id inside, first id outside, count)

UNMAPPED: IdMap = [(0, 0, 0xFFFFFFFF)]


def outside(number: int, ranges: IdMap) -> int | None:
    """Translate an id through a user namespace's map. None if it is not mapped."""
    for inner, outer, count in ranges:
        if inner <= number < inner + count:
            return outer + number - inner
    return None


class Caller(Record):
    """Who runs the runtime. Rootless podman and enroot do so inside a user namespace."""

    def __init__(
        self, uid: int = 0, gid: int = 0, uid_map: IdMap = UNMAPPED, gid_map: IdMap = UNMAPPED
    ) -> None:
        self.uid = uid
        self.gid = gid
        self.uid_map = uid_map
        self.gid_map = gid_map

    @property
    def host_uid(self) -> int:
        """The uid as the host sees it."""
        found = outside(self.uid, self.uid_map)
        return self.uid if found is None else found

    @property
    def host_gid(self) -> int:
        """The gid as the host sees it."""
        found = outside(self.gid, self.gid_map)
        return self.gid if found is None else found

    @property
    def rootless(self) -> bool:
        """Whether it is anyone but the host's root."""
        return self.uid != 0 or self.uid_map != UNMAPPED


def this_process() -> Caller:
    """Describe the ids of this process."""
    return Caller(os.geteuid(), os.getegid(), _own_map("uid_map"), _own_map("gid_map"))


def _own_map(name: str) -> IdMap:
    rows = [line.split() for line in (read_optional(f"/proc/self/{name}") or "").splitlines()]
    return [(int(inner), int(outer), int(count)) for inner, outer, count in rows] or UNMAPPED
