"""Give the container the GPUs that it asks for, in place of NVIDIA's hook."""

from __future__ import annotations

from hpc_hook.job.container import Container
from hpc_hook.job.slurm import Step

NVIDIA_KIND = "nvidia.com/gpu"
OPTIONS = {
    "timeout": {"type": "integer", "minimum": 1, "maximum": 600, "default": 600},
    "delegate": {"enum": ["auto", "cli", "cdi"], "default": "auto"},
    "follow_allocation": {"type": "boolean", "default": True},
    "image_kinds": {
        "type": "array",
        "items": {"type": "string", "pattern": "^[^/=]+/[^/=]+$"},
        "default": [NVIDIA_KIND],
    },
}


def restricts(container: Container) -> bool:
    """Keep an image under Slurm from declining the rule, which would get it every GPU."""
    return Step(container.launcher).is_on_node
