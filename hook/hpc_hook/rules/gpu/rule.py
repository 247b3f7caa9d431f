"""Plan the rule `gpu` for one container."""

from __future__ import annotations

from hpc_hook.base.variables import items
from hpc_hook.config import FIX, accepted_level
from hpc_hook.edits import Edit
from hpc_hook.host import nvidia, toolkit
from hpc_hook.job import labels
from hpc_hook.job.nvidia_hooks import had_one
from hpc_hook.job.scope import asks_for_gpu
from hpc_hook.plan import Container, Host, Settings, Steps
from hpc_hook.rules.gpu import (
    delegate,
    device_files,
    injectors,
    inventory,
    nvidia_runtime,
    restricts,
    through_cli,
)
from hpc_hook.rules.gpu.allocation import Allocation
from hpc_hook.rules.gpu.causes import SECOND_INJECTOR, TOOLKIT_CONFIG_INVALID
from hpc_hook.rules.gpu.request import Request, of_container

DEVICES_VARIABLE = "HPC_HOOK_DEVICES"
# NVIDIA's runtime makes up the spec for these names on the spot, so they mean plain ids.
_AUTOMATIC = "runtime.nvidia.com/gpu="


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    """Give the container its GPUs, or say who else does."""
    steps = list(_Planner(container, host, settings).steps())
    yield from steps
    if any(isinstance(step, Edit) for step in steps) or asks_for_gpu(container, host):
        yield from labels.for_gpus(container, host)


class _Planner:
    def __init__(self, container: Container, host: Host, settings: Settings) -> None:
        self.container, self.host, self.settings = self.given = container, host, settings
        self.seconds = min(settings.options["timeout"], container.engine.time_limit)
        self.named = items(container.launcher.get(DEVICES_VARIABLE, ""))
        self.other_vendors = [name for name in self.named if not delegate.is_nvidia_gpu(name)]

    def steps(self) -> Steps:
        container, host, settings = self.given
        declines = accepted_level("gpu", container.env) < FIX and restricts(container)
        follows = settings.options["follow_allocation"]
        if declines and not (follows and Allocation(container, host).applies()):
            return
        config = delegate.toolkit_settings(container, host)
        request = of_container(container, host, config)
        others = injectors.irreplaceable(container, host) if request else []
        if request and request.implied:
            # NVIDIA's hooks do nothing without a variable, but a site's edit of enroot's may.
            may_clash = bool(others) and container.engine.has_own_nvidia_hook
            request, others = request if follows and not (declines or may_clash) else None, []
        if injectors.has_cdi_edits(container):
            yield from self._check_applied(self.other_vendors)
        elif request and others:
            is_runtime = nvidia_runtime.is_the_engines(container)
            yield SECOND_INJECTOR.finding("info" if is_runtime else "warning", *others)
            yield from through_cli.leave_to_others(*self.given, request)
        elif self.named != self.other_vendors:
            # The launcher's choice of GPUs comes before the image's.
            yield from self._through_cdi(Request(self.named, {}), replaces=True)
            return
        elif request is None:
            yield from self._check_applied(self.named) if _may_have_cdi(container) else ()
        elif toolkit.FAULT in config:
            # It may hold restrictions, so defaults are no substitute.
            yield TOOLKIT_CONFIG_INVALID.finding("warning", config[toolkit.FAULT])
            yield from through_cli.leave_to_others(*self.given, request)
        else:
            request.devices = [name.removeprefix(_AUTOMATIC) for name in request.devices]
            if not had_one(container):
                _do_no_worse(container, host, request)
            if delegate.uses_cdi(container, host, settings.options["delegate"], request.devices):
                yield from self._serve_by_cdi(request)
                return
            if self.other_vendors:  # Both delegates have to fit into the engine's time.
                self.seconds = min(self.seconds, container.engine.time_limit // 2)
            yield from through_cli.plan(*self.given, request, self.seconds)
        yield from self._through_cdi(Request(self.other_vendors, {})) if self.other_vendors else ()

    def _serve_by_cdi(self, request: Request) -> Steps:
        from hpc_hook.rules.gpu.cdi.injection import forbidden

        container, host, settings = self.given
        if finding := forbidden(container, host, request.devices, settings.options["image_kinds"]):
            yield finding.as_warning() if request.optional else finding
            return
        request.devices = [*(request.devices or ["none"]), *self.other_vendors]
        request.capabilities.append("compute")  # A spec has the whole driver.
        yield from self._through_cdi(request, replaces=True)
        yield from device_files.imex_channels(container, host, request)
        yield from nvidia_runtime.extras(container, host, request)

    def _through_cdi(self, request: Request, replaces: bool = False) -> Steps:
        from hpc_hook.rules.gpu.cdi.injection import inject

        if (yield from inject(*self.given, request, self.seconds)) and replaces:
            yield from injectors.replace_stock_hooks(self.container)

    def _check_applied(self, ours: list[str]) -> Steps:
        from hpc_hook.rules.gpu.cdi import applied, share

        yield from applied.check(self.container, self.host, ours)
        yield from share.narrow_passed(*self.given) if restricts(self.container) else ()


def _do_no_worse(container: Container, host: Host, request: Request) -> None:
    """Without us, no NVIDIA hook would have read this container's variables."""
    request.optional |= not nvidia.is_gpu_node(host)
    gpus = inventory.of_nvidia(host)
    if request.devices and (passed := inventory.passed(container, gpus)):
        request.by_hand = True
        listed = inventory.named(gpus, request.devices) or gpus
        if not all(gpu in passed for gpu in listed):
            request.devices = inventory.ids_of(passed)


def _may_have_cdi(container: Container) -> bool:
    """Other vendors' CDI edits have no mark of their own, and most containers have none."""
    paths = [*container.devices, *(mount.destination for mount in container.mounts)]
    return any(key.startswith("cdi.k8s.io/") for key in container.annotations) or any(
        path.startswith(("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/accel")) for path in paths
    )
