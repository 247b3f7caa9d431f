"""The processes that hold a GPU's device nodes."""

from __future__ import annotations

from dataclasses import dataclass

import psutil

from hpc_hook.leaks import DAEMONS, gpu_nodes, status_of


@dataclass
class Holder:
    pid: int
    started: int  # In clock ticks since boot.
    name: str
    uid: int
    nodes: list[str]  # Such as /dev/nvidia0 and /dev/nvidiactl.

    @property
    def is_daemon(self) -> bool:
        """One of those that hold GPUs on a healthy, idle node."""
        return self.name in DAEMONS


def find_holders() -> list[Holder]:
    """Those that this user may look into. Only root, outside a container, sees them all."""
    return [holder for pid in psutil.pids() if (holder := _holder(pid))]


def _holder(pid: int) -> Holder | None:
    # The identity is read first: if the pid changes hands meanwhile, it matches nothing later.
    status = status_of(pid)
    if status is None or not (nodes := gpu_nodes(pid)):
        return None
    try:
        uid = psutil.Process(pid).uids().real
    except psutil.Error:
        return None
    return Holder(pid, status.started, status.name, uid, nodes)
