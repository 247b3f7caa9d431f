"""Tell a step whose GPU containers share a node, but no /dev/shm, that NCCL will be slow."""

from __future__ import annotations

from hpc_hook.base.hints import Sequence
from hpc_hook.base.variables import number
from hpc_hook.edits import Edit
from hpc_hook.job.distributed import has_own_shm
from hpc_hook.job.scope import asks_for_gpu
from hpc_hook.job.slurm import Step
from hpc_hook.plan import Container, Host, Repair, Steps
from hpc_hook.rules.pmix.causes import NCCL_RANKS_APART


def plan(container: Container, host: Host, earlier: Sequence[object]) -> Steps:
    """Judge the container as it is after this rule's `earlier` steps."""
    env = container.launcher
    if not (Step(env).gpus or asks_for_gpu(container, host)):
        return
    edits = [step for step in earlier if isinstance(step, Edit)]
    edits += [edit for step in earlier if isinstance(step, Repair) for edit in step.edits]
    edited = container.after(edits) if edits else container
    if has_own_shm(edited):
        # Tasks in networks of their own are no NCCL job: they could not even find each other.
        can_meet = edited.namespace("network").is_hosts
        is_first = number(env, "PMIX_RANK", "PMI_RANK", "SLURM_PROCID") == 0
        found = "each of the node's GPU containers has a /dev/shm of its own"
        yield NCCL_RANKS_APART.finding("warning" if can_meet and is_first else "info", found)
