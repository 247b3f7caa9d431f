"""Find NVIDIA's own hooks among a container's."""

from __future__ import annotations

import os

from hpc_hook.base.hints import Any
from hpc_hook.job.container import Container

STOCK_HOOKS = ("nvidia-container-runtime-hook", "nvidia-container-toolkit", "98-nvidia.sh")


def stock_hooks(container: Container) -> list[dict[str, Any]]:
    """List NVIDIA's hooks in the container's spec."""
    hooks = container.hooks("prestart", "createRuntime")
    return [hook for hook in hooks if os.path.basename(hook["path"]) in STOCK_HOOKS]


def had_one(container: Container) -> bool:
    """Whether one of NVIDIA's hooks, or its runtime, would meet this container without us."""
    return bool(container.engine.injectors or stock_hooks(container.asked))
