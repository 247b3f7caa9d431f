"""Make a start's plan, and the one thing that has to exist before the runtime reads the spec."""

from __future__ import annotations

import os

from hpc_hook.config import Config
from hpc_hook.edits import JoinStepIpc
from hpc_hook.host import Host, state
from hpc_hook.job.container import Container
from hpc_hook.plan import Plan, make_plan


def prepared_plan(container: Container, config: Config, container_id: str) -> Plan:
    """Plan, and hold the step's IPC namespace. If that fails, plan again without it."""
    host, engine = Host(), container.engine
    plan = make_plan(container, host, config)
    if engine.why_no_step_ipc or not plan.acts or plan.dry_run or plan.refusals:
        return plan
    path = next((edit.path for edit in plan.edits if isinstance(edit, JoinStepIpc)), None)
    steps = state.step_ipc_folder(container.caller)
    if path is None and not os.path.exists(steps):
        return plan
    from hpc_hook.host import step_ipc

    if path is None:
        step_ipc.sweep(steps)
        return plan
    try:
        step_ipc.hold(path, container_id, engine.pid)
    except OSError as error:
        engine.why_no_step_ipc = f"the step's IPC namespace cannot be had: {error}"
        return make_plan(container, host, config)
    return plan
