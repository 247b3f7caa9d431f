"""What nvidia-container-runtime does beyond NVIDIA's hook, for starts that it would have served."""

from __future__ import annotations

import os

from hpc_hook.host import nvidia, paths, toolkit
from hpc_hook.host.toolkit import Tool
from hpc_hook.job.nvidia_hooks import had_one
from hpc_hook.plan import Container, Host, Steps
from hpc_hook.rules.gpu import device_files
from hpc_hook.rules.gpu.request import Request

_MODE = "nvidia-container-runtime.mode"
_COMPAT_MODE = "nvidia-container-runtime.modes.legacy.cuda-compat-mode"
_COMPAT_FOLDER = "/usr/local/cuda/compat"
_JIT_BY_DEFAULT, _COMPAT_HOOK = (1, 18), (1, 17, 5)


def is_replaced(container: Container) -> bool:
    """Whether the container may have been written for that runtime, and not for the hook alone."""
    if container.engine.has_own_nvidia_hook:
        return False
    return container.engine.is_runtime or not had_one(container)


def is_the_engines(container: Container) -> bool:
    """Whether that runtime is going to run this container."""
    return bool(container.engine.injectors) and not container.engine.has_own_nvidia_hook


def runs_the_tool(host: Host) -> bool:
    """Whether that runtime calls nvidia-container-cli. In its other modes it edits the spec."""
    mode, tool = toolkit.config(host).get(_MODE, "auto"), toolkit.cli(host)
    is_older = tool is not None and toolkit.release(tool["version"]) < _JIT_BY_DEFAULT
    return mode == "legacy" or (mode == "auto" and is_older)


def extras(container: Container, host: Host, request: Request) -> Steps:
    """Add the device files that NVIDIA's runtime, or enroot's hook, would add beside the driver."""
    if container.engine.has_own_nvidia_hook:
        yield from device_files.as_enroots_hook(container, host, request)
    elif request.devices and not request.by_hand and is_replaced(container):
        yield from device_files.for_runtime_variables(container, host)


def as_in_its_mode(container: Container, host: Host, request: Request, tool: Tool) -> Steps:
    """Widen the request as the mode jit-cdi does, and keep forward compatibility as it does."""
    if not is_replaced(container):
        return
    settings, release = toolkit.config(host), toolkit.release(tool["version"])
    mode, folder = settings.get(_MODE, "auto"), os.path.dirname(tool["path"])
    is_installed = paths.entry(host, f"{folder}/nvidia-container-runtime") is not None
    is_default = mode == "auto" and is_installed and container.engine.is_runtime
    if mode == "jit-cdi" or (is_default and release >= _JIT_BY_DEFAULT):
        # The tool fails on `display` without this file, where the runtime leaves it out.
        display = ["display"] if paths.entry(host, "/dev/nvidia-modeset") else []
        wanted = {"compute", "graphics", "ngx", "utility", "video", *display}
        request.capabilities = sorted(wanted | ({"compat32"} & set(request.capabilities)))
        request.requirements = []
    has_hook = mode == "jit-cdi" or is_default or settings.get(_COMPAT_MODE) == "hook"
    if (
        has_hook
        and release >= _COMPAT_HOOK
        and not settings.get("features.disable-cuda-compat-lib-hook")
    ):
        yield from _compat_hooks(container, host, f"{folder}/nvidia-cdi-hook")


def _compat_hooks(container: Container, host: Host, program: str) -> Steps:
    """The tool puts the image's newer libcuda only into the linker's cache, which apt rewrites."""
    from hpc_hook.rules.gpu.cdi.translation import Translation

    image, version = container.image(), nvidia.driver_version(host)
    if version and paths.entry(host, program) and (image is None or image.find(_COMPAT_FOLDER)):
        calls = (["enable-cuda-compat", f"--host-driver-version={version}"], ["update-ldcache"])
        hooks = [
            {"hookName": "createContainer", "path": program, "args": ["nvidia-cdi-hook", *call]}
            for call in calls
        ]
        reason = "CUDA's forward compatibility lasts, as under NVIDIA's runtime"
        yield from Translation(container, host, [{"hooks": hooks}], reason, optional=True).steps(0)
