"""Run the rules over a container. The dry run prints this plan, and a real start applies it."""

from __future__ import annotations

from hpc_hook import rules
from hpc_hook.config import FIX, OFF
from hpc_hook.edits import INJECT_GPUS, Edit, Goal
from hpc_hook.findings import Finding
from hpc_hook.scope import concerns
from hpc_hook.slurm import without_inherited

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Union

    from hpc_hook.config import Config
    from hpc_hook.container import Container
    from hpc_hook.host import Host

    Steps = Iterator[Union[Finding, Edit, "Repair"]]


class Repair:
    """Edits that together remove a fault. Unless all can be made, the finding stands instead."""

    def __init__(self, finding: Finding, *edits: Edit) -> None:
        self.finding = finding
        self.edits = edits


class Plan:
    def __init__(self, container: Container) -> None:
        self.edited = container  # As it is after the edits so far, which later rules see.
        self.acts = False  # Whether the hook has any business with this container.
        self.dry_run = False
        self.findings: list[Finding] = []
        self.refusals: list[Finding] = []  # The errors of rules at `fix` or above.
        self.edits: list[Edit] = []

    def goals(self, *stages: str) -> list[Goal]:
        return [edit for edit in self.edits if isinstance(edit, Goal) and edit.stage in stages]

    def injects(self) -> bool:
        return any(edit.kind == INJECT_GPUS for edit in self.edits)


def make_plan(container: Container, host: Host, config: Config) -> Plan:
    container.launcher = without_inherited(container.launcher, host)
    plan = Plan(container)
    if not concerns(container, host) or config.is_off(container):
        return plan
    plan.acts, plan.dry_run = True, config.is_dry_run(container)
    plan.findings += config.complaints(container)
    for name in rules.NAMES:
        if config.granted_level(name, container) == OFF:
            continue
        rule = rules.load(name)
        settings = config.settings(name, rule, container)
        if settings.level == OFF:
            continue
        done = len(plan.edits)
        for step in rule.plan(plan.edited, host, settings):
            _take(plan, step, may_fix=settings.level >= FIX)
        if plan.edits[done:]:
            plan.edited = plan.edited.after(plan.edits[done:])
    # The delegate needs its mount points, and must not be followed by a step that could crash.
    plan.edits.sort(key=lambda edit: edit.kind == INJECT_GPUS)
    return plan


def _take(plan: Plan, step: Finding | Edit | Repair, may_fix: bool) -> None:
    can = plan.edited.engine.can
    if isinstance(step, Finding):
        plan.findings.append(step)
        if may_fix and step.severity == "error":
            plan.refusals.append(step)
    elif isinstance(step, Repair):
        if may_fix and all(edit.needs() in can for edit in step.edits):
            plan.edits += step.edits
            plan.findings.append(step.finding.as_repaired())
        else:
            _take(plan, step.finding, may_fix)
    elif may_fix or (isinstance(step, Goal) and not step.changes):
        if step.needs() in can:
            plan.edits.append(step)
        else:
            plan.findings.append(_not_applied(step, plan.edited))


def _not_applied(edit: Edit, container: Container) -> Finding:
    from hpc_hook.diagnosis.causes.hook import EDIT_NOT_SUPPORTED

    evidence = f"{container.engine.name} cannot apply {edit.kind}: {edit.reason}"
    return EDIT_NOT_SUPPORTED.finding("warning", evidence)
