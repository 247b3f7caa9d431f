"""What in NVIDIA's toolkit and its config.toml keeps the hook from serving GPU requests."""

from __future__ import annotations

from hpc_hook.base.hints import Any
from hpc_hook.findings import Finding
from hpc_hook.host import Host, paths, toolkit
from hpc_hook.rules.gpu.causes import TOOLKIT_CONFIG_INVALID

# By release: the engines whose GPU containers it breaks, whether it breaks all of them, and how.
BROKEN_RELEASES: dict[tuple[int, ...], tuple[set[str], bool, str]] = {
    (1, 17, 0): ({"docker", "podman"}, False, "fails for CDI devices and for some images"),
    (1, 17, 7): ({"enroot"}, True, "fails for every caller but root"),
}


def missing_driver_root(host: Host) -> str | None:
    """Say which root config.toml gives for the driver, if that does not exist."""
    root = toolkit.config(host).get("nvidia-container-cli.root")
    if isinstance(root, str) and root and paths.entry(host, root) is None:
        return f'root = "{root}" in {toolkit.CONFIG}'
    return None


def config_faults(host: Host) -> list[Finding]:
    """Name the faults for `install` and `doctor`, before a job meets them."""
    config = toolkit.config(host)
    fault = config.get(toolkit.FAULT) or unsafe_ldconfig(config)
    return [TOOLKIT_CONFIG_INVALID.finding("warning", fault)] if fault else []


def unsafe_ldconfig(config: dict[str, Any]) -> str | None:
    """Say why the `ldconfig` setting is refused, if it is."""
    ldconfig = config.get("nvidia-container-cli.ldconfig") or "@"
    if ldconfig[0] == "@" or config.get("features.allow-ldconfig-from-container"):
        return None
    return (
        f"ldconfig = {ldconfig!r} would run the image's program; write '@{ldconfig}' for the"
        " host's, or set features.allow-ldconfig-from-container"
    )
