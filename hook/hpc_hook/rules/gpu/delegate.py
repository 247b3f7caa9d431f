"""Which delegate serves a container's NVIDIA request: nvidia-container-cli or CDI."""

from __future__ import annotations

from hpc_hook.base.hints import Any
from hpc_hook.base.variables import items
from hpc_hook.host import nvidia, toolkit
from hpc_hook.plan import Container, Host
from hpc_hook.rules.gpu import NVIDIA_KIND
from hpc_hook.rules.gpu.nvidia_cli import find_tool

DEVICES_VARIABLE = "HPC_HOOK_DEVICES"
# NVIDIA's runtime makes up the spec for these names on the spot, so they mean plain ids.
_AUTOMATIC = "runtime.nvidia.com/gpu="


def toolkit_settings(container: Container, host: Host) -> dict[str, Any]:
    """Give config.toml's settings, or none under enroot, whose hook does not read it."""
    return {} if container.engine.has_own_nvidia_hook else toolkit.config(host)


def default_kind(container: Container, host: Host) -> str:
    """Name the CDI kind that a plain id belongs to."""
    key = "nvidia-container-runtime.modes.cdi.default-kind"
    return toolkit_settings(container, host).get(key) or NVIDIA_KIND


def without_automatic(devices: list[str]) -> list[str]:
    """Turn the names that NVIDIA's runtime makes up into plain ids."""
    return [name.removeprefix(_AUTOMATIC) for name in devices]


def launcher_names(container: Container) -> list[str]:
    """List the CDI devices that the launcher asks for."""
    return items(container.launcher.get(DEVICES_VARIABLE, ""))


def is_nvidia_gpu(name: str) -> bool:
    """Whether this CDI kind or device brings NVIDIA's driver along. A plain id does."""
    kind = name.partition("=")[0]
    return "/" not in kind or f".{kind}".endswith(f".{NVIDIA_KIND}")


def uses_cdi(container: Container, host: Host, choice: str, devices: list[str]) -> bool:
    """Whether CDI serves these devices. `choice` is the setting rules.gpu.delegate."""
    if any("=" in name for name in devices):
        return True
    settings = toolkit_settings(container, host)
    if choice == "cli" or "add-mount" not in container.engine.can:
        return False
    wanted = choice == "cdi" or _toolkit_wants_cdi(settings)
    if find_tool(container, host):
        return wanted
    from hpc_hook.rules.gpu.cdi import facts as cdi

    kind = default_kind(container, host)
    has_spec = any(spec["kind"] == kind for spec in cdi.specs(host))
    return has_spec or (wanted and nvidia.driver_version(host) is not None)


def _toolkit_wants_cdi(settings: dict[str, Any]) -> bool:
    skipped = settings.get("nvidia-container-runtime-hook.skip-mode-detection")
    return settings.get("nvidia-container-runtime.mode") == "cdi" and not skipped
