"""Which GPUs the NVIDIA_* variables ask for, read as the hook that we replace would read them."""

from __future__ import annotations

from hpc_hook.base.hints import Any
from hpc_hook.base.variables import items
from hpc_hook.job.container import Container
from hpc_hook.job.nvidia_hooks import had_one

VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
NVIDIA_VOLUMES = "/var/run/nvidia-container-devices/"


def nvidia_env(container: Container) -> dict[str, str]:
    """Give the variables that NVIDIA's hook would read.

    Under enroot, the caller's NVIDIA_* variables come before the container's.
    """
    if not container.engine.has_own_nvidia_hook:
        return container.env
    merged = {**container.env, **container.launcher}
    return {name: value for name, value in merged.items() if name.startswith("NVIDIA_")}


def is_privileged(container: Container) -> bool:
    """Whether NVIDIA's hook counts the container as privileged."""
    return "CAP_SYS_ADMIN" in container.capabilities("bounding")


def is_legacy_image(env: dict[str, str]) -> bool:
    """Whether NVIDIA's hook takes the image for one from before its variables."""
    return bool(env.get("CUDA_VERSION")) and not env.get("NVIDIA_REQUIRE_CUDA")


def trusts_variables(container: Container, settings: dict[str, Any]) -> bool:
    """Whether config.toml lets this container ask for GPUs by a variable."""
    key = "accept-nvidia-visible-devices-envvar-when-unprivileged"
    return bool(settings.get(key, True)) or is_privileged(container)


def volume_requests(container: Container, settings: dict[str, Any]) -> list[str]:
    """List the devices that are asked for by mounts, where config.toml allows that."""
    if not settings.get("accept-nvidia-visible-devices-as-volume-mounts"):
        return []
    paths = (mount.destination for mount in container.mounts if mount.source == "/dev/null")
    names = (p.removeprefix(NVIDIA_VOLUMES) for p in paths if p.startswith(NVIDIA_VOLUMES))
    return list(dict.fromkeys(names))


def requested_devices(container: Container, settings: dict[str, Any]) -> list[str] | None:
    """List the GPUs that are asked for.

    None: nothing is asked for. An empty list: the driver alone.
    """
    if container.engine.has_own_nvidia_hook:
        return _special(items(nvidia_env(container).get(VISIBLE_DEVICES, "")))
    volumes = [name for name in volume_requests(container, settings) if name[:5] != "imex/"]
    if volumes:
        return [_cdi_name(name[4:]) if name.startswith("cdi/") else name for name in volumes]
    if not trusts_variables(container, settings):
        return None
    env = container.env
    swarm = [name for name in items(settings.get("swarm-resource", "")) if name in env]
    if not swarm and VISIBLE_DEVICES not in env:
        # Only NVIDIA's hook takes the version for a request. Many an image sets it for pip.
        return ["all"] if is_legacy_image(env) and had_one(container) else None
    return _special(items(",".join(env[name] for name in swarm or [VISIBLE_DEVICES])))


def _special(devices: list[str]) -> list[str] | None:
    if not devices or "void" in devices:
        return None
    word = next((device for device in devices if device in ("all", "none")), None)
    return devices if word is None else ["all"] if word == "all" else []


def _cdi_name(path: str) -> str:
    """VENDOR/CLASS/NAME as VENDOR/CLASS=NAME."""
    parts = path.split("/", 2)
    return path if "=" in path or len(parts) < 3 else f"{parts[0]}/{parts[1]}={parts[2]}"
