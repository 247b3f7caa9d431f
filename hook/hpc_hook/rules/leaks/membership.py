"""Which Slurm job a single process belongs to."""

from __future__ import annotations

from hpc_hook.linux.files import MIB, read_optional
from hpc_hook.linux.processes import cgroups, environment_of
from hpc_hook.rules.leaks import mark


def job_cgroup(pid: int) -> str:
    """The name of the process's job among Slurm's cgroups: `job_NUMBER`, a SLUID, or ""."""
    for folders in (line.split("/") for line in cgroups(pid) if "slurm" in line):
        for folder, below in zip(folders, folders[1:]):
            if below.startswith("step_"):
                return folder
    return ""


def job_of(pid: int) -> str:
    """The Slurm job that started a process on this node, or ""."""
    env, cgroup = environment_of(pid), job_cgroup(pid)
    if "SLURM_SCRIPT_CONTEXT" in env:
        return ""  # The site's prolog or epilog has started it.
    if cgroup.startswith("job_"):
        job = cgroup[4:]
    elif cgroup and env.get("SLURM_JOB_SLUID", cgroup) != cgroup:
        job = ""
    else:
        # salloc's shell has a job's id too, but no slurmd has started it.
        job = mark.job_on(pid) or (env.get("SLURM_JOB_ID", "") if "SLURMD_NODENAME" in env else "")
    return job if job.isdecimal() else ""


def job_served_by(stepd: int) -> tuple[str, str]:
    """The job and the step, from the title of a step's daemon: `slurmstepd: [JOB.STEP]`."""
    title = read_optional(f"/proc/{stepd}/cmdline", 8 * MIB) or ""
    job, _, step = title.partition("[")[2].partition("]")[0].partition(".")
    return job, step.partition(" ")[0]
