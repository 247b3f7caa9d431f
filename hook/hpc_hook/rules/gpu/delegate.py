"""Which delegate serves a container's NVIDIA request: nvidia-container-cli or CDI."""

from __future__ import annotations

from hpc_hook.base.hints import Any
from hpc_hook.host import nvidia, toolkit
from hpc_hook.plan import Container, Host
from hpc_hook.rules.gpu import NVIDIA_KIND
from hpc_hook.rules.gpu.nvidia_cli import find_tool


def toolkit_settings(container: Container, host: Host) -> dict[str, Any]:
    """Give config.toml's settings, or none under enroot, whose hook does not read it."""
    return {} if container.engine.has_own_nvidia_hook else toolkit.config(host)


def default_kind(container: Container, host: Host) -> str:
    """Name the CDI kind that a plain id belongs to."""
    key = "nvidia-container-runtime.modes.cdi.default-kind"
    return toolkit_settings(container, host).get(key) or NVIDIA_KIND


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
    skipped = settings.get("nvidia-container-runtime-hook.skip-mode-detection")
    is_mode = settings.get("nvidia-container-runtime.mode") == "cdi" and not skipped
    wanted = choice == "cdi" or is_mode
    if find_tool(container, host):
        return wanted
    from hpc_hook.rules.gpu.cdi import facts as cdi

    kind = default_kind(container, host)
    has_spec = any(spec["kind"] == kind for spec in cdi.specs(host))
    return has_spec or (wanted and nvidia.driver_version(host) is not None)
