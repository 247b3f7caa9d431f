"""Who else would put NVIDIA's driver into this container."""

from __future__ import annotations

import os

from hpc_hook.base.hints import Any
from hpc_hook.edits import RemoveHook
from hpc_hook.host import paths
from hpc_hook.job.nvidia_hooks import stock_hooks
from hpc_hook.plan import Container, Host

_CDI_HOOKS = ("nvidia-cdi-hook", "nvidia-ctk")


def replace_stock_hooks(container: Container) -> list[RemoveHook]:
    """Take NVIDIA's hooks out of this start."""
    return [
        RemoveHook(hook, "hpc-hook adds the GPUs in its place") for hook in stock_hooks(container)
    ]


def has_cdi_edits(container: Container) -> bool:
    """Whether the spec has NVIDIA's driver through CDI already."""
    programs = (os.path.basename(hook["path"]) for hook in container.hooks("createContainer"))
    return any(program in _CDI_HOOKS for program in programs) or any(
        "/libcuda.so" in mount.destination for mount in container.mounts
    )


def irreplaceable(container: Container, host: Host) -> list[str]:
    """The GPU hooks that are going to run whatever we do."""
    removable = "remove-hook" in container.engine.can
    kept = [h for h in stock_hooks(container) if not removable or _has_own_config(h, host)]
    return [*container.engine.injectors, *(hook["path"] for hook in kept)]


def _has_own_config(hook: dict[str, Any], host: Host) -> bool:
    """Such as the GPU Operator's, which is a script that names the config beside it."""
    words = [*(hook.get("args") or ()), *(hook.get("env") or ())]
    named = ("-config", "--config", "NVIDIA_CTK_CONFIG_FILE_PATH=")
    beside = f"{os.path.dirname(hook['path'])}/.config/nvidia-container-runtime"
    return any(word.startswith(named) for word in words) or bool(paths.entry(host, beside))
