"""Which GPUs of this node Slurm has given to the tasks that will run in a container."""

from __future__ import annotations

import os

from hpc_hook.host import slurm_job as job
from hpc_hook.host.slurm_job import Record
from hpc_hook.job.slurm import Step
from hpc_hook.plan import Container, Host

_SIGNS_OF_GPUS = ("SLURM_JOB_GPUS", "SLURM_GPUS", "SLURM_SHARDS", "CUDA_VISIBLE_DEVICES")


class Unknown(Exception):
    """The GPUs cannot be told, or not safely kept apart. The message says why."""


class Allocation:
    """The GPUs that Slurm gave to a container's tasks.

    GPUs are Slurm's indices. The controller is asked only where the variables do not tell.
    """

    def __init__(self, container: Container, host: Host) -> None:
        self.container = container
        self.host = host
        self.step = step = Step(container.launcher)
        # pyxis names a container after its step, unless the user named it for later steps to join.
        name = os.path.basename(container.rootfs)
        own_names = (f"pyxis_{step.job}.", f"pyxis_{step.job}_{step.job}.")
        shared = not container.engine.per_task and name.startswith("pyxis_")
        self.is_joinable = shared and not name.startswith(own_names)
        self._is_in_job_scope = name.startswith(f"pyxis_{step.job}_")

    def applies(self) -> bool:
        """Whether Slurm hands out this node's GPUs, and has started this container's launcher."""
        if self.step.gpus or not self.step.node:
            return bool(self.step.gpus)
        return job.manages_gpus(self.host, self.container.launcher, self.step.node)

    def needed(self, on_node: int) -> list[str]:
        """The fewest of the node's GPUs by which no task of the container loses one."""
        step = self.step
        if step.gpu_count == on_node > 0 and not self.container.engine.per_task:
            return [str(index) for index in range(on_node)]
        if self.is_joinable:
            if not self._is_in_job_scope:
                self._require_a_name_of_this_job()
            return self.of_job()
        is_enough = self.container.engine.per_task or step.knows_all_gpus
        return step.gpus if step.gpus and is_enough else self.of_job(if_likely=True)

    def of_job(self, if_likely: bool = False) -> list[str]:
        """The job's GPUs. `if_likely` spares the controller a question for each CPU job."""
        if self.step.is_whole_job:
            return self.step.gpus
        launcher = self.container.launcher
        has_sign = self.step.gpus or any(name.startswith(_SIGNS_OF_GPUS) for name in launcher)
        # Slurm 22.05 gives the runtime of `srun --container` only a few of a task's variables.
        if if_likely and not has_sign and "SLURM_TASK_PID" in launcher:
            return []
        gpus = self._record()["gpus"] or []
        if not set(self.step.gpus) <= set(gpus):
            raise Unknown("the controller and the step's variables name different GPUs")
        return gpus

    def _record(self) -> Record:
        found = job.record(self.host, self.container.launcher, self.step.job, self.step.node)
        if found["gpus"] is None:
            raise Unknown(f"the job's GPUs on this node are not known; {found['fault']}")
        return found

    def _require_a_name_of_this_job(self) -> None:
        """Any job of the user can join a running container by its name, and brings other GPUs."""
        if "SLURM_ARRAY_JOB_ID" in self.container.launcher or (
            (job.created(self.host, self.container.rootfs) or 0) < self._record()["started"]
        ):
            raise Unknown(
                "other jobs use this container's name and may join it, unless pyxis has"
                " container_scope=job"
            )
