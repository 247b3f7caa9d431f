"""The host's files beyond a delegate's own: NVIDIA's runtime and enroot's hook add these."""

from __future__ import annotations

from hpc_hook.base.hints import Iterable
from hpc_hook.edits import AddMount
from hpc_hook.host import nvidia, paths
from hpc_hook.plan import Container, Host, Steps
from hpc_hook.rules.gpu.causes import GPU_REQUEST_INVALID
from hpc_hook.rules.gpu.request import Request

IMEX_FOLDER = "/dev/nvidia-caps-imex-channels"
# For each variable that can be `enabled`: how its device files' paths begin, and other files.
RUNTIME_VARIABLES = {
    "NVIDIA_GDS": (["/dev/nvidia-fs"], ["/run/udev", "/etc/cufile.json"]),
    "NVIDIA_MOFED": (["/dev/infiniband/uverbs", "/dev/infiniband/rdma_cm"], []),
    "NVIDIA_GDRCOPY": (["/dev/gdrdrv"], []),
    "NVIDIA_NVSWITCH": (["/dev/nvidia-nvswitch"], []),
}


def add(
    container: Container, host: Host, nodes: Iterable[str], reason: str, files: Iterable[str] = ()
) -> Steps:
    """Give the container those of these device files and read-only files that the host has."""
    from hpc_hook.rules.gpu.cdi.translation import Translation

    entries = ((path, paths.entry(host, path)) for path in nodes)
    devices = [
        {"path": path, "type": "c", "major": e["major"], "minor": e["minor"], "fileMode": e["mode"]}
        for path, e in entries
        if e and e["kind"] == "char" and path not in container.devices
        if container.host_path(path) != path
    ]
    wanted = (path for path in files if paths.entry(host, path) and not container.host_path(path))
    mounts = [{"path": path, "options": "ro,nosuid,nodev,rbind,rprivate"} for path in wanted]
    parts = [{"deviceNodes": devices, "mounts": mounts}]
    yield from Translation(container, host, parts, reason).steps(0)


def for_runtime_variables(container: Container, host: Host) -> Steps:
    """Add the files that variables such as NVIDIA_GDS=enabled ask for."""
    for name, (starts, files) in RUNTIME_VARIABLES.items():
        if container.env.get(name) == "enabled":
            nodes = [path for start in starts for path in paths.starting_with(host, start)]
            yield from add(container, host, nodes, f"{name}=enabled", files if nodes else ())


def imex_channels(container: Container, host: Host, request: Request) -> Steps:
    """The channels that nvidia-container-cli would add, for a start that CDI serves."""
    numbers = (id.removeprefix("channel") for id in request.imex_channels)
    nodes = {f"{IMEX_FOLDER}/channel{int(n)}" for n in numbers if n.isdecimal() and len(n) < 8}
    there = sorted(node for node in nodes if paths.entry(host, node))
    if len(there) < len(request.imex_channels):
        asked = ",".join(request.imex_channels)[:200]
        yield GPU_REQUEST_INVALID.finding("warning", f"{IMEX_FOLDER} lacks a channel of {asked}")
    yield from add(container, host, there, "NVIDIA_IMEX_CHANNELS")


def as_enroots_hook(container: Container, host: Host, request: Request) -> Steps:
    """Bind GDRCopy and the IMEX channels, as 98-nvidia.sh does."""
    extras = {"/dev/gdrdrv": "GDRCopy", IMEX_FOLDER: "IMEX channels"}
    if "compute" in request.capabilities:
        for path in nvidia.control_nodes(host):
            if path in extras and container.mount_at(path) is None:
                yield AddMount(path, path, "bind", ("bind", "ro", "nosuid", "noexec"), extras[path])
