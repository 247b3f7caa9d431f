"""An MPI job in containers reaches its launcher's PMIx server, and the server accepts it."""

from __future__ import annotations

from hpc_hook.config import Settings
from hpc_hook.job import distributed
from hpc_hook.job.container import Container
from hpc_hook.job.slurm import Step

OPTIONS = {"identity": {"enum": ["preload", "userns"], "default": "preload"}}


def applies(container: Container, settings: Settings) -> bool:
    """Whether a PMIx or PMI server waits for this container, or NCCL may look for its peers."""
    env = container.launcher
    return "PMIX_NAMESPACE" in env or "PMI_FD" in env or has_gpu_neighbours(container)


def has_gpu_neighbours(container: Container) -> bool:
    """Whether it may be one of several GPU containers of a step on this node."""
    env, step = container.launcher, Step(container.launcher)
    shares_node = step.tasks > step.nodes or env.get("OMPI_COMM_WORLD_LOCAL_SIZE", "1") != "1"
    return shares_node and container.engine.per_task and distributed.has_own_shm(container)
