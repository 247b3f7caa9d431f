"""The processes that hold a GPU's device nodes."""

from __future__ import annotations

import os
import stat

from hpc_hook.linux.files import list_optional
from hpc_hook.linux.processes import Status, all_pids, open_files, status_of, uid_of

# As the kernel cuts a name: to 15 characters.
DAEMONS = frozenset(
    name[:15]
    for name in (
        *("nvidia-persistenced", "nv-fabricmanager", "nvidia-imex", "nvidia-powerd"),
        *("nvidia-cuda-mps-control", "nvidia-cuda-mps-server", "nvidia-gridd", "nvidia-vgpu-mgr"),
        *("nv-hostengine", "dcgm-exporter", "X", "Xorg", "Xwayland", "slurmd", "slurmstepd"),
    )
)
_GPU_NODES = ("/dev/nvidia", "/dev/kfd")


class Holder:
    """A process that has a GPU's device file open."""

    def __init__(self, status: Status, uid: int, nodes: list[str]) -> None:
        self.pid, self.started, self.name = status.pid, status.started, status.name
        self.uid = uid
        self.nodes = nodes  # Such as /dev/nvidia0 and /dev/nvidiactl.
        self.is_daemon = status.name in DAEMONS  # Those hold GPUs on a healthy, idle node.


def find_holders() -> list[Holder]:
    """Find the holders that this user may look into. Only the node's root sees them all."""
    return [holder for pid in all_pids() if (holder := _holder(pid))]


def _holder(pid: int) -> Holder | None:
    # The identity is read first: if the pid changes hands meanwhile, it matches nothing later.
    status = status_of(pid)
    if status is None or not (nodes := gpu_nodes(pid)):
        return None
    uid = uid_of(pid)
    return None if uid is None else Holder(status, uid, nodes)


def gpu_nodes(pid: int) -> list[str]:
    """List the GPU device files that a process has open.

    By name where possible: stat() on an open file would hang with the server that it is on.
    """
    nodes = set()
    for descriptor, path in open_files(pid).items():
        path = path.removesuffix(" (deleted)")
        if path.startswith(_GPU_NODES):
            nodes.add(path)
        elif path == "/" or f"/dev{path}".startswith(_GPU_NODES):
            nodes.add(_detached_node(f"/proc/{pid}/fd/{descriptor}", path))
    return sorted(nodes - {""})


def _detached_node(link: str, path: str) -> str:
    """Removing a container's files detaches its mounts, and a path then starts at its mount."""
    try:
        opened = os.stat(link)
        if not stat.S_ISCHR(opened.st_mode):
            return ""
        if path != "/":
            return f"/dev{path}"
        nodes = (f"/dev/{name}" for name in list_optional("/dev"))
        gpus = (node for node in nodes if node.startswith(_GPU_NODES))
        return next((node for node in gpus if os.path.samestat(opened, os.stat(node))), "")
    except OSError:
        return ""
