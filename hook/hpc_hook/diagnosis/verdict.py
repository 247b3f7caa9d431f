"""What one check has to say."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from hpc_hook.findings import Finding
from hpc_hook.host import Host, slurmd, system
from hpc_hook.host.nvidia import has_driver

PASSED, FAILED, UNCHECKED, NOT_APPLICABLE = "passed", "failed", "unchecked", "not-applicable"
WARNING = "warning"


@dataclass
class Verdict:
    status: str
    detail: str
    findings: list[Finding] = field(default_factory=list)

    @property
    def grade(self) -> str:
        """Give the status, but WARNING for a failure without an error."""
        has_error = any(finding.severity == "error" for finding in self.findings)
        return WARNING if self.status == FAILED and not has_error else self.status


def passed(detail: str) -> Verdict:
    return Verdict(PASSED, detail)


def failed(*findings: Finding) -> Verdict:
    return Verdict(FAILED, ", ".join(dict.fromkeys(f.id for f in findings)), list(findings))


def unchecked(reason: str) -> Verdict:
    return Verdict(UNCHECKED, reason)


def not_applicable(reason: str) -> Verdict:
    return Verdict(NOT_APPLICABLE, reason)


def with_driver(check: Callable[[Host], Verdict]) -> Callable[[Host], Verdict]:
    @functools.wraps(check)
    def guarded(host: Host) -> Verdict:
        return check(host) if has_driver(host) else not_applicable("no NVIDIA driver")

    return guarded


def without_slurm(host: Host) -> Verdict:
    if path := slurmd.conf_path(host):
        return unchecked(f"{path} or the cgroup.conf beside it cannot be read")
    if "slurmd" in system.daemons(host):
        return unchecked("slurm.conf was not found; set SLURM_CONF")
    return not_applicable("no slurm.conf")
