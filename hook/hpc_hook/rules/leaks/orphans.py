"""Which holders of a GPU are surely leaked, and which only may be."""

from __future__ import annotations

from typing import NamedTuple

from hpc_hook.host.holders import Holder, find_holders
from hpc_hook.rules.leaks import Leftover, workers
from hpc_hook.rules.leaks.jobs import Jobs
from hpc_hook.rules.leaks.processes import Processes
from hpc_hook.rules.leaks.verdicts import JOB_ENDED, JOB_UNKNOWN, ORPHAN, PARENT_DIED


class Leaks(NamedTuple):
    """The holders that are surely leaked, and those in doubt."""

    sure: list[Leftover]
    doubtful: list[Leftover]  # Never to be ended.


def find_leaks(job: str | None = None, in_epilog: bool = False) -> Leaks:
    """Judge each holder. With `job`, only that job's, and none while it has a step on this node."""
    holders = [holder for holder in find_holders() if not holder.is_daemon]
    # Read second: a job that starts in between has its daemon here.
    processes = Processes()
    jobs = Jobs(processes, job if job and in_epilog else "")
    pids = {holder.pid for holder in holders}
    leaks = Leaks([], [])
    for holder in (holder for holder in holders if holder.pid in processes.by_pid):
        number = jobs.of(holder.pid)
        if job not in (None, number):
            continue
        ended = jobs.has_outlived(holder.pid, number)
        lineage = list(processes.lineage(holder.pid)) if job is None else []
        if ended:
            leaks.sure.append(_leftover(holder, number, JOB_ENDED))
        elif any(workers.is_abandoned(processes, s, s.pid in pids) for s in lineage):
            leaks.sure.append(_leftover(holder, number, PARENT_DIED))
        elif ended is None:
            leaks.doubtful.append(_leftover(holder, number, JOB_UNKNOWN))
        elif any(workers.is_orphan(processes, s) for s in lineage if s.pid in pids):
            leaks.doubtful.append(_leftover(holder, number, ORPHAN))
    return leaks


def _leftover(holder: Holder, job: str, reason: str) -> Leftover:
    return {
        "pid": holder.pid,
        "started": holder.started,
        "name": holder.name,
        "uid": holder.uid,
        "nodes": holder.nodes,
        "job": job,
        "reason": reason,
    }
