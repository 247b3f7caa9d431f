"""Weigh the causes in a job's log against what the hook saw when its containers started."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from hpc_hook.findings import Finding

AMPLE_SHM = 8 << 30
# The hook's repair only makes these less likely: a job can outgrow a raised limit, for example.
_PARTLY_REPAIRED = {
    "shm-too-small",
    "nofile-too-low",
    "pids-limit-too-low",
    "uid-has-no-name",
    "leaked-gpu-workers",
}


def corroborate(findings: Sequence[Finding], reports: Iterable[dict[str, Any]]) -> list[Finding]:
    """Make certain the causes that a report confirms, and drop those that every report rules out.

    A cause that the log proves by itself always stays.
    """
    confirmed: set[str] = set()
    ruled_out: set[str] | None = None
    for report in reports:
        standing, absent = _verdicts(report)
        confirmed |= standing
        ruled_out = absent if ruled_out is None else ruled_out & absent
    dropped = (ruled_out or set()) - confirmed
    kept = [
        _confirmed(finding) if finding.id in confirmed else copy.copy(finding)
        for finding in findings
        if finding.confidence == "certain" or finding.id not in dropped
    ]
    kept.sort(key=lambda finding: (finding.severity == "warning", finding.confidence != "certain"))
    if kept and kept[0].severity == "info":
        kept[0].severity = findings[0].severity  # It was an alternative, and is now the likeliest.
    return kept


def _verdicts(report: dict[str, Any]) -> tuple[set[str], set[str]]:
    """The faults that one container started with, and those that it cannot have had."""
    entries = report.get("findings") or ()
    standing = {entry["id"] for entry in entries if entry["severity"] != "info"}
    repaired = {entry["id"] for entry in entries if entry.get("repaired")}
    if "hook-failed" in standing:
        return standing, set()
    if report.get("dry_run"):
        standing, repaired = standing | repaired, set()
    absent = repaired - _PARTLY_REPAIRED
    if (report.get("measured") or {}).get("shm_bytes", 0) >= AMPLE_SHM:
        absent.add("shm-too-small")
    return standing, absent


def _confirmed(finding: Finding) -> Finding:
    sure = copy.copy(finding)
    sure.confidence, sure.check = "certain", ""
    return sure
