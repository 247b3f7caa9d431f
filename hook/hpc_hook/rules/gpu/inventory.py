"""The node's GPUs of one vendor, in the order in which Slurm counts them."""

from __future__ import annotations

from hpc_hook.base.data import dig
from hpc_hook.base.hints import Any, Iterator
from hpc_hook.host import nvidia
from hpc_hook.plan import Container, Host

_NVIDIA_MAJOR = 195


class Gpu:
    """One GPU, under each of its names."""

    def __init__(
        self, index: str, nodes: list[str], usable: bool, uuid: str | None = None, bus: str = ""
    ) -> None:
        self.index = index
        self.uuid = uuid
        self.bus = bus
        self.nodes = nodes  # The device files that belong to this GPU alone.
        self.usable = usable  # False where a device cgroup keeps this process from it.


def of_nvidia(host: Host) -> list[Gpu]:
    """List the node's NVIDIA GPUs."""
    denied = nvidia.denied_nodes(host)
    return [
        Gpu(str(index), [gpu["node"]], gpu["node"] not in denied, gpu["uuid"], gpu.get("bus", ""))
        for index, gpu in enumerate(nvidia.gpus(host))
    ]


def named(gpus: list[Gpu], ids: list[str]) -> list[Gpu] | None:
    """Read a list of ids as nvidia-container-cli does. None if it is not a list of these GPUs."""
    found = [next((g for n, g in enumerate(gpus) if _is_named(g, n, id)), None) for id in ids]
    return None if None in found else [gpu for gpu in gpus if gpu in found]


def _is_named(gpu: Gpu, number: int, id: str) -> bool:
    if id.isdecimal():
        return id.lstrip("0") == str(number).lstrip("0")
    if id.count(":") == 2:
        return _address(id) == _address(gpu.bus)
    return id.lower() == (gpu.uuid or "").lower()


def _address(bus: str) -> list[str]:
    return [part.lstrip("0") for part in bus.lower().replace(".", ":").split(":")]


def ids_of(gpus: list[Gpu]) -> list[str]:
    """UUIDs where the driver gives them, since those survive a renumbering."""
    uuids = [gpu.uuid for gpu in gpus if gpu.uuid]
    return uuids if len(uuids) == len(gpus) else [gpu.index for gpu in gpus]


def listed_devices(container: Container) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each entry of the spec's `linux.devices`, with the host's path for it."""
    for device in dig(container.spec, "linux", "devices") or ():
        is_gpu = device.get("major") == _NVIDIA_MAJOR and device.get("minor", 255) < 254
        yield f"/dev/nvidia{device['minor']}" if is_gpu else device["path"], device


def passed(container: Container, gpus: list[Gpu]) -> list[Gpu]:
    """The GPUs whose device files the spec lists one by one."""
    sources = {source for source, _ in listed_devices(container)}
    sources.update(mount.source for mount in container.mounts)
    return [gpu for gpu in gpus if sources.intersection(gpu.nodes)]
