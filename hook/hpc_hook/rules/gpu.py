"""Give the container the GPUs that it asks for, in place of NVIDIA's hook."""

from __future__ import annotations

from hpc_hook.edits import RemoveHook
from hpc_hook.gpu import delegate, injectors
from hpc_hook.gpu.request import read_request
from hpc_hook.host import nvidia, toolkit
from hpc_hook.slurm import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hpc_hook.config import Settings
    from hpc_hook.container import Container
    from hpc_hook.gpu.request import Request
    from hpc_hook.host import Host
    from hpc_hook.plan import Steps

OPTIONS = {
    "timeout": {"type": "integer", "minimum": 1, "maximum": 600, "default": 600},
    "delegate": {"enum": ["auto", "cli", "cdi"], "default": "auto"},
    "image_kinds": {
        "type": "array",
        "items": {"type": "string", "pattern": "^[^/=]+/[^/=]+$"},
        "default": [delegate.NVIDIA_KIND],
    },
}


def restricts(container: Container) -> bool:
    """Declining would hand the container to the stock hook, and with it every GPU of the node."""
    return bool(Step(container.launcher).gpus)


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    config = delegate.toolkit_settings(container, host)
    request = read_request(container, config)
    named = delegate.launcher_names(container)
    other_vendors = [name for name in named if not delegate.is_nvidia_gpu(name)]
    seconds = settings.options["timeout"]
    if injectors.has_cdi_edits(container):
        yield from _check_applied(container, host, other_vendors)
    elif request and (others := injectors.irreplaceable(container, host)):
        yield _causes().SECOND_INJECTOR.finding("warning", *others)
    elif named != other_vendors:
        # The launcher's choice of GPUs comes before the image's.
        yield from _through_cdi(container, host, named, seconds, replaces=True)
        return
    elif request is None:
        yield from _check_applied(container, host, named) if _may_have_cdi(container) else ()
    elif toolkit.FAULT in config:
        # It may hold restrictions, so defaults are no substitute.
        yield _causes().TOOLKIT_CONFIG_INVALID.finding("warning", config[toolkit.FAULT])
    else:
        yield from _serve(container, host, settings, request, other_vendors)
        return
    yield from _through_cdi(container, host, other_vendors, seconds)


def _serve(
    container: Container, host: Host, settings: Settings, request: Request, extra: list[str]
) -> Steps:
    """`extra` are the launcher's devices of other vendors."""
    request.devices = delegate.without_automatic(request.devices)
    seconds = settings.options["timeout"]
    if not delegate.uses_cdi(container, host, settings.options["delegate"]):
        if extra:  # Both delegates have to fit into the engine's time.
            seconds = min(seconds, container.engine.time_limit // 2)
        yield from _through_cli(container, host, request, seconds)
        yield from _through_cdi(container, host, extra, seconds)
        return
    from hpc_hook.gpu.cdi.injection import forbidden

    if finding := forbidden(container, host, request.devices, settings.options["image_kinds"]):
        yield finding
    else:
        ids = [*(request.devices or ["none"]), *extra]
        yield from _through_cdi(container, host, ids, seconds, replaces=True)


def _through_cdi(
    container: Container, host: Host, ids: list[str], seconds: int, replaces: bool = False
) -> Steps:
    if ids:
        from hpc_hook.gpu.cdi.injection import inject

        if (yield from inject(container, host, ids, seconds)) and replaces:
            yield from _replace_stock_hooks(container)


def _may_have_cdi(container: Container) -> bool:
    """Other vendors' CDI edits have no mark of their own, and most containers have none."""
    paths = [*container.devices, *(mount.destination for mount in container.mounts)]
    return any(key.startswith("cdi.k8s.io/") for key in container.annotations) or any(
        path.startswith(("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/accel")) for path in paths
    )


def _check_applied(container: Container, host: Host, ours: list[str]) -> Steps:
    from hpc_hook.gpu.cdi.applied import check

    yield from check(container, host, ours)


def _causes() -> Any:
    from hpc_hook.diagnosis.causes import injection

    return injection


def _through_cli(container: Container, host: Host, request: Request, seconds: int) -> Steps:
    from hpc_hook.gpu import nvidia_cli

    config = delegate.toolkit_settings(container, host)
    tool = nvidia_cli.find_tool(container, host)
    if tool is None:
        yield from _without_tool(container, host)
        return
    if faults := list(_faults(request, config)):
        yield from faults
        return
    yield from _cautions(container, host, request, config)
    yield from _replace_stock_hooks(container)
    if request.devices == ["all"] and restricts(container):
        from hpc_hook.gpu import narrowing

        if share := narrowing.step_share(container, host):
            request.devices = share.ids
            yield from narrowing.confine(container, share)
    yield from nvidia_cli.inject(container, host, request, tool, seconds)


def _replace_stock_hooks(container: Container) -> Steps:
    for hook in injectors.stock_hooks(container):
        yield RemoveHook(hook, "hpc-hook is the one injector")


def _without_tool(container: Container, host: Host) -> Steps:
    from hpc_hook.diagnosis.causes.gpu import TOOLKIT_MISSING
    from hpc_hook.host import cdi

    # One of these may have been meant to stand in for the tool.
    if faults := [spec["fault"] for spec in cdi.specs(host) if not spec["kind"]]:
        from hpc_hook.diagnosis.causes.cdi import CDI_SPEC_INVALID

        yield CDI_SPEC_INVALID.finding("warning", *faults)
    if nvidia.driver_version(host) is None:
        yield _causes().NO_GPU_ON_NODE.finding("warning", f"no driver, no {toolkit.CLI}")
        yield from _replace_stock_hooks(container)
    else:
        # A stock hook may know better where its tool is, so the start is left to it.
        yield TOOLKIT_MISSING.finding("warning", f"{toolkit.CLI} was not found")


def _faults(request: Request, config: dict[str, Any]) -> Steps:
    if request.faults:
        yield _causes().GPU_REQUEST_INVALID.finding("error", *request.faults)
    ldconfig = config.get("nvidia-container-cli.ldconfig") or "@"
    if ldconfig[0] != "@" and not config.get("features.allow-ldconfig-from-container"):
        evidence = (
            f"ldconfig = {ldconfig!r} would run the image's program; the host's starts with @"
        )
        yield _causes().TOOLKIT_CONFIG_INVALID.finding("error", evidence)


def _cautions(container: Container, host: Host, request: Request, config: dict[str, Any]) -> Steps:
    rootless = container.caller.rootless
    has_nodes = any(path.startswith("/dev/nvidia") for path in container.devices)
    if config.get("nvidia-container-cli.no-cgroups") and not rootless and not has_nodes:
        from hpc_hook.diagnosis.causes.gpu import NO_CGROUPS_ON_ROOTFUL

        yield NO_CGROUPS_ON_ROOTFUL.finding("warning", f"no-cgroups = true in {toolkit.CONFIG}")
    # Only root can load the module on demand.
    needs_uvm = rootless and "compute" in request.capabilities and nvidia.driver_version(host)
    if needs_uvm and "/dev/nvidia-uvm" not in nvidia.control_nodes(host):
        from hpc_hook.diagnosis.causes.gpu import UVM_DEVICE_MISSING

        yield UVM_DEVICE_MISSING.finding("warning", "/dev/nvidia-uvm does not exist")
