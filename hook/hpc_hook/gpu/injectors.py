"""Who else would put NVIDIA's driver into this container."""

from __future__ import annotations

import os

from hpc_hook.edits import RemoveHook
from hpc_hook.host import paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hpc_hook.container import Container
    from hpc_hook.host import Host

_STOCK_HOOKS = ("nvidia-container-runtime-hook", "nvidia-container-toolkit", "98-nvidia.sh")
_CDI_HOOKS = ("nvidia-cdi-hook", "nvidia-ctk")


def stock_hooks(container: Container) -> list[dict[str, Any]]:
    hooks = container.hooks("prestart", "createRuntime")
    return [hook for hook in hooks if os.path.basename(hook["path"]) in _STOCK_HOOKS]


def replace_stock_hooks(container: Container) -> list[RemoveHook]:
    return [RemoveHook(hook, "hpc-hook is the one injector") for hook in stock_hooks(container)]


def had_one(container: Container) -> bool:
    """Whether one of NVIDIA's hooks, or its runtime, would meet this container without us."""
    return bool(container.engine.injectors or stock_hooks(container.asked))


def has_cdi_edits(container: Container) -> bool:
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
