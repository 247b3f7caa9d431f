"""NVIDIA's driver, GPUs and daemons, as files show them. Nothing here wakes a GPU."""

from __future__ import annotations

import os

from hpc_hook.host import Host, fact, paths
from hpc_hook.linux.files import MIB, list_optional, read_optional

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Gpu(TypedDict):
        node: str
        uuid: str | None
        model: str | None
        bus: str  # Missing in a snapshot of the first release.


DRIVER = "/proc/driver/nvidia"
SOCKETS = {
    "persistenced": "/var/run/nvidia-persistenced/socket",
    "fabricmanager": "/var/run/nvidia-fabricmanager/socket",
}
MPS_FOLDER = "/tmp/nvidia-mps"


@fact("nvidia.driver_version", absent=None)
def driver_version(host: Host) -> str | None:
    """Of the loaded kernel module."""
    words = (read_optional(f"{DRIVER}/version") or "").partition("\n")[0].split()
    return next((w for w in words if "." in w and w.replace(".", "").isdecimal()), None)


@fact("nvidia.library", absent=None)
def library(host: Host) -> str | None:
    """The file behind libnvidia-ml.so.1, whose name ends in the libraries' version."""
    cache = read_optional("/etc/ld.so.cache", 64 * MIB) or ""
    links = [name for name in cache.split("\0") if name.endswith("/libnvidia-ml.so.1")]
    return next((os.path.realpath(link) for link in links if os.path.exists(link)), None)


@fact("nvidia.gpus", absent=[], compared=False)
def gpus(host: Host) -> list[Gpu]:
    """In PCI order, which is how NVML numbers them. A node's minor number can differ."""
    described = [_describe(bus) for bus in list_optional(f"{DRIVER}/gpus")]
    if described:
        return described
    names = [name[6:] for name in list_optional("/dev") if name.startswith("nvidia")]
    minors = sorted(int(name) for name in names if name.isdecimal())
    return [{"node": f"/dev/nvidia{n}", "uuid": None, "model": None, "bus": ""} for n in minors]


def _describe(bus: str) -> Gpu:
    lines = (read_optional(f"{DRIVER}/gpus/{bus}/information") or "").split("\n")
    fields = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
    uuid = fields.get("GPU UUID", "?")  # Question marks until the GPU has been initialised.
    node = f"/dev/nvidia{fields.get('Device Minor', '')}"
    known = None if "?" in uuid else uuid
    return {"node": node, "uuid": known, "model": fields.get("Model"), "bus": bus}


def is_gpu_node(host: Host) -> bool:
    """Whether the node has an NVIDIA GPU, working or not. One kept for a VM does not count."""
    if gpus(host) or driver_version(host):
        return True
    from hpc_hook.host import driver

    return bool(set(driver.pci(host).get("gpu", ())) - {"vfio-pci"})


@fact("nvidia.denied_nodes", absent=[], compared=False)
def denied_nodes(host: Host) -> list[str]:
    """GPUs that this process may not open. access() asks the device cgroup too."""
    nodes = [gpu["node"] for gpu in gpus(host)]
    return [node for node in nodes if os.path.exists(node) and not os.access(node, os.R_OK)]


@fact("nvidia.has_mig_instances", absent=False)
def has_mig_instances(host: Host) -> bool:
    folder = f"{DRIVER}/capabilities"
    return any(list_optional(f"{folder}/{gpu}/mig") for gpu in list_optional(folder))


@fact("nvidia.control_nodes", absent=[])
def control_nodes(host: Host) -> list[str]:
    """Which of the driver's nodes that belong to no one GPU exist."""
    names = ("nvidiactl", "nvidia-uvm", "gdrdrv", "nvidia-caps-imex-channels")
    return [f"/dev/{name}" for name in names if os.path.exists(f"/dev/{name}")]


@fact("nvidia.sockets", absent={})
def sockets(host: Host) -> dict[str, str]:
    """By daemon, the path without links of each socket that exists."""
    found = {daemon: paths.resolved(host, path) for daemon, path in SOCKETS.items()}
    return {daemon: path for daemon, path in found.items() if path}
