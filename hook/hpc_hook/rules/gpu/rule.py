"""Plan the rule `gpu` for one container."""

from __future__ import annotations

from hpc_hook.config import FIX, accepted_level
from hpc_hook.edits import Edit
from hpc_hook.host import nvidia, toolkit
from hpc_hook.job import labels
from hpc_hook.job.nvidia_hooks import had_one
from hpc_hook.job.scope import asks_for_gpu
from hpc_hook.plan import Container, Host, Settings, Steps
from hpc_hook.rules.gpu import delegate, injectors, inventory, restricts
from hpc_hook.rules.gpu.causes import SECOND_INJECTOR, TOOLKIT_CONFIG_INVALID
from hpc_hook.rules.gpu.request import Request, of_container


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    """Give the container its GPUs, or say who else does."""
    steps = list(_steps(container, host, settings))
    yield from steps
    if any(isinstance(step, Edit) for step in steps) or asks_for_gpu(container, host):
        yield from labels.for_gpus(container, host)


def _steps(container: Container, host: Host, settings: Settings) -> Steps:
    declines = accepted_level("gpu", container.env) < FIX and restricts(container)
    if declines and not _follows_allocation(container, host, settings):
        return
    config = delegate.toolkit_settings(container, host)
    request = of_container(container, host, config)
    others = injectors.irreplaceable(container, host) if request else []
    if request and request.implied:
        # NVIDIA's hooks do nothing without a variable, but a site's edit of enroot's may.
        may_clash = bool(others) and container.engine.has_own_nvidia_hook
        is_wanted = settings.options["follow_allocation"] and not (declines or may_clash)
        request, others = request if is_wanted else None, []
    named = delegate.launcher_names(container)
    other_vendors = [name for name in named if not delegate.is_nvidia_gpu(name)]
    if injectors.has_cdi_edits(container):
        yield from _check_applied(container, host, settings, other_vendors)
    elif request and others:
        from hpc_hook.rules.gpu import nvidia_runtime
        from hpc_hook.rules.gpu.through_cli import narrow_by_variable

        is_runtime = nvidia_runtime.is_the_engines(container)
        yield SECOND_INJECTOR.finding("info" if is_runtime else "warning", *others)
        yield from narrow_by_variable(container, host, settings, request)
    elif named != other_vendors:
        # The launcher's choice of GPUs comes before the image's.
        yield from _through_cdi(container, host, settings, Request(named, {}), replaces=True)
        return
    elif request is None:
        yield from (
            _check_applied(container, host, settings, named) if _may_have_cdi(container) else ()
        )
    elif toolkit.FAULT in config:
        # It may hold restrictions, so defaults are no substitute.
        yield TOOLKIT_CONFIG_INVALID.finding("warning", config[toolkit.FAULT])
    else:
        yield from _serve(container, host, settings, request, other_vendors)
        return
    yield from _for_other_vendors(container, host, settings, other_vendors)


def _follows_allocation(container: Container, host: Host, settings: Settings) -> bool:
    from hpc_hook.rules.gpu.allocation import Allocation

    return settings.options["follow_allocation"] and Allocation(container, host).applies()


def _serve(
    container: Container, host: Host, settings: Settings, request: Request, extra: list[str]
) -> Steps:
    """`extra` are the launcher's devices of other vendors."""
    request.devices = delegate.without_automatic(request.devices)
    if not had_one(container):
        _do_no_worse(container, host, request)
    if not delegate.uses_cdi(container, host, settings.options["delegate"], request.devices):
        from hpc_hook.rules.gpu import through_cli

        # Both delegates have to fit into the engine's time.
        seconds = min(
            settings.options["timeout"], container.engine.time_limit // (2 if extra else 1)
        )
        yield from through_cli.plan(container, host, settings, request, seconds)
        yield from _for_other_vendors(container, host, settings, extra, seconds)
        return
    from hpc_hook.rules.gpu import device_files, nvidia_runtime
    from hpc_hook.rules.gpu.cdi.injection import forbidden

    if finding := forbidden(container, host, request.devices, settings.options["image_kinds"]):
        yield finding.as_warning() if request.optional else finding
        return
    request.devices = [*(request.devices or ["none"]), *extra]
    yield from _through_cdi(container, host, settings, request, replaces=True)
    if container.engine.has_own_nvidia_hook:
        # A spec has the whole driver, whatever the variable asks for.
        request.capabilities.append("compute")
        yield from device_files.as_enroots_hook(container, host, request)
    yield from device_files.imex_channels(container, host, request)
    yield from nvidia_runtime.for_variables(container, host, request)


def _do_no_worse(container: Container, host: Host, request: Request) -> None:
    """Without us, no NVIDIA hook would have read this container's variables."""
    request.optional |= not nvidia.is_gpu_node(host)
    gpus = inventory.of_nvidia(host)
    if request.devices and (passed := inventory.passed(container, gpus)):
        request.by_hand = True
        listed = inventory.named(gpus, request.devices) or gpus
        if not all(gpu in passed for gpu in listed):
            request.devices = inventory.ids_of(passed)


def _for_other_vendors(
    container: Container, host: Host, settings: Settings, names: list[str], seconds: int = 0
) -> Steps:
    if names:
        yield from _through_cdi(container, host, settings, Request(names, {}), seconds=seconds)


def _through_cdi(
    container: Container,
    host: Host,
    settings: Settings,
    request: Request,
    replaces: bool = False,
    seconds: int = 0,
) -> Steps:
    from hpc_hook.rules.gpu.cdi.injection import inject

    seconds = seconds or settings.options["timeout"]
    if (yield from inject(container, host, settings, request, seconds)) and replaces:
        yield from injectors.replace_stock_hooks(container)


def _may_have_cdi(container: Container) -> bool:
    """Other vendors' CDI edits have no mark of their own, and most containers have none."""
    paths = [*container.devices, *(mount.destination for mount in container.mounts)]
    return any(key.startswith("cdi.k8s.io/") for key in container.annotations) or any(
        path.startswith(("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/accel")) for path in paths
    )


def _check_applied(container: Container, host: Host, settings: Settings, ours: list[str]) -> Steps:
    from hpc_hook.rules.gpu.cdi import applied, share
    from hpc_hook.rules.gpu.cdi.registry import Registry

    yield from applied.check(container, host, ours)
    if restricts(container):
        yield from share.narrow_passed(container, host, settings, Registry(host))
