"""An MPI job in containers reaches its launcher's PMIx server, and the server accepts it."""

from __future__ import annotations

from hpc_hook.config import FULL as FULL
from hpc_hook.config import Settings
from hpc_hook.job import distributed as distributed
from hpc_hook.job.container import Container
from hpc_hook.job.slurm import Step as Step

OPTIONS = {"identity": {"enum": ["preload", "userns"], "default": "preload"}}


def applies(container: Container, settings: Settings) -> bool:
    """Whether a PMIx or PMI server waits for this container."""
    return "PMIX_NAMESPACE" in container.launcher or "PMI_FD" in container.launcher
