"""Which Slurm job a process belongs to, and whether that job has ended."""

from __future__ import annotations

import os

from hpc_hook.host import Host, launchers
from hpc_hook.host import slurm_job as job
from hpc_hook.rules.leaks.membership import job_cgroup, job_of, job_served_by
from hpc_hook.rules.leaks.processes import Processes


class Jobs:
    """The Slurm jobs of the node's processes.

    `ended` is the job whose epilog is running, if one is.
    """

    def __init__(self, processes: Processes, ended: str = "") -> None:
        self.processes = processes
        stepds = [status.pid for status in processes.named("slurmstepd")]
        # A container's PID namespace, or hidepid, hides the daemons of jobs that are running.
        self.shows_slurm = bool(stepds or processes.named("slurmd"))
        # With PrologFlags=RunInJob the epilog runs under the job's extern step.
        steps = {pid: job_served_by(pid) for pid in stepds}
        self.stepds = {pid for pid, step in steps.items() if step != (ended, "extern")}
        self.running = {steps[pid][0] for pid in self.stepds}
        # Slurm 26.05 names a job's cgroup by its SLUID.
        self.by_cgroup = {job_cgroup(pid): step[0] for pid, step in steps.items()}
        self.by_cgroup[os.environ.get("SLURM_JOB_SLUID", "") if ended else ""] = ended
        self.by_cgroup.pop("", None)
        self.answers: dict[str, bool | None] = {ended: True}

    def of(self, pid: int) -> str:
        """Name a process's job, or "".

        A worker's new title overwrites its environment, so its ancestors speak for it.
        """
        for status in self.processes.lineage(pid):
            if status.pid != pid and self.processes.is_reaper(status.pid):
                break
            if found := self.by_cgroup.get(job_cgroup(status.pid)) or job_of(status.pid):
                return found
        return ""

    def has_outlived(self, pid: int, number: str) -> bool | None:
        """Whether the job has ended and the process is no part of another. None: perhaps."""
        if not (number and self.shows_slurm) or number in self.running:
            return False
        if any(status.pid in self.stepds for status in self.processes.lineage(pid)):
            return False
        if job_cgroup(pid):
            return True  # A job that has a cgroup on a node has a daemon there while it runs.
        # A rank that came by ssh has no daemon of Slurm's beside it.
        if number not in self.answers:
            conf = launchers.conf_path(Host(), dict(os.environ))
            self.answers[number] = job.has_ended(number, conf, os.environ.get("PATH", ""))
        return self.answers[number]
