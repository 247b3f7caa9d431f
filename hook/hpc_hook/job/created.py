"""The created container, which is what a goal works on."""

from __future__ import annotations

from hpc_hook.base.hints import Any


class Created:
    """A container that exists, and whose program has not started or has ended."""

    def __init__(self, id: str, rootfs: str, pid: int, scratch: str, joined: bool) -> None:
        self.id = id
        self.rootfs = rootfs
        self.pid = pid  # The container's first process. 0 after its end.
        self.scratch = scratch  # A folder outside the image that lasts as long as the container.
        self.joined = joined  # Whether the hook already runs in the container's namespaces.
        self.notes: dict[str, Any] = {}  # Plain data that one goal leaves for a later one.
        # The environment that the replaced GPU hook would have had. It may hold secrets.
        self.stock_env: dict[str, str] = {}
