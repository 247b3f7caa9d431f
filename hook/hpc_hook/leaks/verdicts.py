"""Leaked processes, and what became of them, as findings."""

from __future__ import annotations

from hpc_hook.diagnosis.causes import leaks as causes
from hpc_hook.leaks import (
    DENIED,
    JOB_ENDED,
    JOB_UNKNOWN,
    KILLED,
    ORPHAN,
    PARENT_DIED,
    SURVIVED,
    TERMINATED,
)
from hpc_hook.reports import send_to_syslog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from hpc_hook.findings import Cause, Finding
    from hpc_hook.leaks import Leftover

MAX_LISTED = 20
_REASONS = {
    JOB_ENDED: "job {} has ended",
    PARENT_DIED: "its parent has died",
    JOB_UNKNOWN: "job {} has no step here, and Slurm did not say whether it still runs",
    ORPHAN: "its parent is gone, but it may be meant to run on its own",
}


def describe(leftover: Leftover) -> str:
    nodes = [node for node in leftover["nodes"] if node[-1].isdecimal()] or leftover["nodes"]
    why = _REASONS[leftover["reason"]].format(leftover["job"])
    who = f"pid {leftover['pid']} ({leftover['name']}, uid {leftover['uid']})"
    return f"{who} holds {' '.join(nodes)}; {why}"


def shortened(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LISTED
    return [*lines[:MAX_LISTED], f"and {more} more"] if more > 0 else lines


def findings(cause: Cause, lines: dict[int, str], outcomes: dict[int, str]) -> Iterator[Finding]:
    """`lines` describes each pid. One without an outcome was left alone."""

    def having(*wanted: str) -> list[str]:
        pids = [pid for pid in lines if outcomes.get(pid) in wanted]
        return shortened([f"{outcomes[pid]}: {lines[pid]}" for pid in pids])

    if evidence := having(SURVIVED):
        yield causes.LEAKED_PROCESS_NOT_ENDED.finding("error", *evidence)
    if evidence := having(DENIED):
        remedy = "(admin) run `hpc-hook reap --kill` as root"
        yield causes.LEAKED_PROCESS_NOT_ENDED.finding("error", *evidence, remedy=remedy)
    if evidence := [line for pid, line in lines.items() if pid not in outcomes]:
        yield cause.finding("warning", *shortened(evidence))
    if evidence := having(TERMINATED, KILLED):
        yield cause.finding("warning", *evidence).as_repaired()


def log(subject: str, finding: Finding) -> None:
    """For where no user is listening any more."""
    label = "repaired" if finding.repaired else finding.severity
    for line in finding.evidence:
        send_to_syslog(f"{subject} {label} [{finding.id}]: {line}", finding.severity)
