"""Find at the start what would make a distributed job time out later."""

from __future__ import annotations

from hpc_hook.config import FULL, Settings
from hpc_hook.job import distributed
from hpc_hook.job.container import Container
from hpc_hook.job.slurm import Step

OPTIONS = {
    "interface": {"type": "string", "pattern": "^[^\\s/,]{1,15}$", "default": None},
    # Below the kernel's own range, Kubernetes' node ports and torchrun's 29400 and 29500.
    "ports": {
        "type": "array",
        "items": {"type": "integer", "minimum": 1024, "maximum": 65535},
        "minItems": 2,
        "maxItems": 2,
        "default": [20000, 28999],
    },
}


def applies(container: Container, settings: Settings) -> bool:
    """Whether the job says that it is distributed, or its network may not be fit for that."""
    env, step = distributed.job_environment(container), Step(container.launcher)
    return (
        any(map(env.get, (*distributed.ADDRESS_VARIABLES, *distributed.INTERFACE_VARIABLES)))
        or distributed.spans_nodes(env, step)
        or (bool(step.step) and settings.level >= FULL)
        # Engines and runtimes bring up loopback in the namespaces that they make.
        or distributed.is_handmade(container)
    )
