"""Leaked processes, and what became of them, as findings."""

from __future__ import annotations

from hpc_hook.base.hints import Iterator
from hpc_hook.base.text import at_most
from hpc_hook.findings import Cause, Finding
from hpc_hook.reports import send_to_syslog
from hpc_hook.rules.leaks import Leftover, causes
from hpc_hook.rules.leaks.ending import DENIED, KILLED, SURVIVED, TERMINATED

PARENT_DIED, JOB_ENDED = "parent-died", "job-ended"
ORPHAN, JOB_UNKNOWN = "orphan", "job-unknown"  # The reasons for a doubt.
MAX_LISTED = 20
_REASONS = {
    JOB_ENDED: "job {} has ended",
    PARENT_DIED: "its parent has died",
    JOB_UNKNOWN: "job {} has no step here, and Slurm did not say whether it still runs",
    ORPHAN: "its parent is gone, but it may be meant to run on its own",
}


def describe(leftover: Leftover) -> str:
    """Say in one line which process this is, and why it is listed."""
    nodes = [node for node in leftover["nodes"] if node[-1].isdecimal()] or leftover["nodes"]
    why = _REASONS[leftover["reason"]].format(leftover["job"])
    who = f"pid {leftover['pid']} ({leftover['name']}, uid {leftover['uid']})"
    return f"{who} holds {' '.join(nodes)}; {why}"


def findings(cause: Cause, lines: dict[int, str], outcomes: dict[int, str]) -> Iterator[Finding]:
    """Group processes into findings by what became of them.

    `lines` describes each pid. One without an outcome was left alone.
    """

    def having(*wanted: str) -> list[str]:
        pids = [pid for pid in lines if outcomes.get(pid) in wanted]
        return at_most(MAX_LISTED, [f"{outcomes[pid]}: {lines[pid]}" for pid in pids])

    if evidence := having(SURVIVED):
        yield causes.LEAKED_PROCESS_NOT_ENDED.finding("error", *evidence)
    if evidence := having(DENIED):
        remedy = "(admin) run `hpc-hook reap --kill` as root"
        yield causes.LEAKED_PROCESS_NOT_ENDED.finding("error", *evidence, remedy=remedy)
    if evidence := [line for pid, line in lines.items() if pid not in outcomes]:
        yield cause.finding("warning", *at_most(MAX_LISTED, evidence))
    if evidence := having(TERMINATED, KILLED):
        yield cause.finding("warning", *evidence).as_repaired()


def log(subject: str, finding: Finding) -> None:
    """Send a finding to syslog, where no user is listening any more."""
    label = "repaired" if finding.repaired else finding.severity
    for line in finding.evidence:
        send_to_syslog(f"{subject} {label} [{finding.id}]: {line}", finding.severity)
