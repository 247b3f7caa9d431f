"""Everything that a container asks of NVIDIA's driver."""

from __future__ import annotations

from hpc_hook.base.hints import Any
from hpc_hook.base.variables import items
from hpc_hook.host import nvidia
from hpc_hook.job import gpu_variables
from hpc_hook.job.nvidia_hooks import had_one
from hpc_hook.job.slurm import Step
from hpc_hook.plan import Container, Host

CAPABILITIES = ("compat32", "compute", "display", "graphics", "ngx", "utility", "video")
_CAPABILITIES = "NVIDIA_DRIVER_CAPABILITIES"
_USUAL = ("compute", "utility")
_GO_TRUE = ("1", "t", "T", "true", "TRUE", "True")


class Request:
    """The GPUs and the parts of the driver that a container asks for."""

    def __init__(self, devices: list[str], env: dict[str, str]) -> None:
        self.devices = devices  # Empty for the driver alone.
        self.mig_config = env.get("NVIDIA_MIG_CONFIG_DEVICES", "")
        self.mig_monitor = env.get("NVIDIA_MIG_MONITOR_DEVICES", "")
        self.capabilities: list[str] = []
        self.requirements: list[str] = []
        self.imex_channels: list[str] = []
        self.faults: list[str] = []  # Why the stock hook would refuse it.
        self.implied = False  # No variable asks: it is Slurm that gave the container GPUs.
        self.optional = False  # If it cannot be served, the container starts all the same.
        self.by_hand = False  # The user has passed the device files, and no others are added.


def read_request(container: Container, settings: dict[str, Any]) -> Request | None:
    """Read the request from the container's variables. None if they ask for nothing."""
    devices = gpu_variables.requested_devices(container, settings)
    return None if devices is None else _for_devices(container, settings, devices)


def of_container(container: Container, host: Host, settings: dict[str, Any]) -> Request | None:
    """The variables' request or, where they are silent and Slurm gave GPUs, one for the driver."""
    request = read_request(container, settings)
    step = Step(container.launcher)
    if request is None and _is_silent(container, settings) and _has_gpus(container, host, step):
        request = _for_devices(container, settings, ["all"])
        request.implied = request.optional = True
        request.requirements, request.faults = [], []
        request.capabilities = [n for n in CAPABILITIES if n in (*_USUAL, *request.capabilities)]
    elif request and step.gpus and _CAPABILITIES not in gpu_variables.nvidia_env(container):
        # enroot's default is nvidia-smi without CUDA.
        is_enroot = container.engine.has_own_nvidia_hook
        request.capabilities = list(_USUAL) if is_enroot else request.capabilities
    return request


def _is_silent(container: Container, settings: dict[str, Any]) -> bool:
    is_set = gpu_variables.VISIBLE_DEVICES in gpu_variables.nvidia_env(container)
    return not is_set and gpu_variables.trusts_variables(container, settings)


def _has_gpus(container: Container, host: Host, step: Step) -> bool:
    if not step.is_on_node or not nvidia.gpus(host):
        return False
    from hpc_hook.rules.gpu.allocation import Allocation, Unknown

    allocation = Allocation(container, host)
    try:
        # A later step, which joins a named container, may have the job's GPUs.
        is_awaited = allocation.is_joinable and not step.gpus and allocation.applies()
        return bool(allocation.of_job() if is_awaited else step.gpus)
    except Unknown:
        return False


def _for_devices(container: Container, settings: dict[str, Any], devices: list[str]) -> Request:
    env = gpu_variables.nvidia_env(container)
    request = Request(devices, env)
    if container.engine.has_own_nvidia_hook:
        _as_enroot(request, env)
    else:
        _as_toolkit(request, container, settings)
    return request


def _as_enroot(request: Request, env: dict[str, str]) -> None:
    asked = items(env.get(_CAPABILITIES, "").replace(" ", ",")) or ["utility"]
    _grant(request, asked, [name for name in CAPABILITIES if name != "ngx"])
    if not env.get("NVIDIA_DISABLE_REQUIRE"):
        names = sorted(name for name in env if name.startswith("NVIDIA_REQUIRE_"))
        request.requirements = [env[name] for name in names]


def _as_toolkit(request: Request, container: Container, settings: dict[str, Any]) -> None:
    env = container.env
    allowed = items(settings.get("supported-driver-capabilities", "all"))
    supported = [name for name in CAPABILITIES if name in allowed or "all" in allowed]
    is_legacy = gpu_variables.is_legacy_image(env) and (
        had_one(container) or gpu_variables.VISIBLE_DEVICES in env
    )
    unset = "all" if is_legacy else ""
    usual = [name for name in _USUAL if name in supported]
    _grant(request, items(env.get(_CAPABILITIES, unset)) or usual, supported)
    if not settings.get("disable-require") and env.get("NVIDIA_DISABLE_REQUIRE") not in _GO_TRUE:
        _require(request, env, had_one(container))
    if not settings.get("features.ignore-imex-channel-requests"):
        request.imex_channels = _imex_channels(container, settings)
    if (request.mig_config or request.mig_monitor) and not gpu_variables.is_privileged(container):
        request.faults.append("NVIDIA_MIG_CONFIG_DEVICES and _MONITOR_DEVICES need CAP_SYS_ADMIN")
    if bare := [entry for entry in container.spec["process"].get("env") or () if "=" not in entry]:
        request.faults.append(f"the environment entry {bare[0]!r} has no value")


def _grant(request: Request, asked: list[str], supported: list[str]) -> None:
    request.capabilities = [name for name in supported if name in asked or "all" in asked]
    unknown = [name for name in asked if name not in supported]
    if unknown and "all" not in asked:
        request.faults.append(
            f"NVIDIA_DRIVER_CAPABILITIES has {','.join(unknown)}; "
            f"this node supports {','.join(supported)}"
        )


def _require(request: Request, env: dict[str, str], is_strict: bool) -> None:
    request.requirements = [
        value
        for name, value in env.items()
        if name.startswith("NVIDIA_REQUIRE_") and not name.startswith("NVIDIA_REQUIRE_JETPACK")
    ]
    if not gpu_variables.is_legacy_image(env):
        return
    version = env["CUDA_VERSION"].removeprefix("v").replace("+", "-").partition("-")[0]
    numbers = f"{version}.0".split(".")[:2]
    if all(number.isdecimal() and len(number) < 10 for number in numbers):
        request.requirements.append(f"cuda>={int(numbers[0])}.{int(numbers[1])}")
    elif is_strict:
        request.faults.append(f"CUDA_VERSION={env['CUDA_VERSION']} is not a version")


def _imex_channels(container: Container, settings: dict[str, Any]) -> list[str]:
    volumes = gpu_variables.volume_requests(container, settings)
    channels = [name.removeprefix("imex/") for name in volumes if name.startswith("imex/")]
    if not channels and gpu_variables.trusts_variables(container, settings):
        channels = items(container.env.get("NVIDIA_IMEX_CHANNELS", ""))
    return [] if {"all", "none", "void"} & set(channels) else channels
