"""Let the guard run the GPU tool itself where that is all there is to do, which spares a Python.

The words travel in the hand-over, between bars. The guard splits them and evaluates nothing, and
calls Python only to explain a failure.
"""

from __future__ import annotations

import os

from hpc_hook.edits import INJECT_GPUS, Goal
from hpc_hook.job.container import Container
from hpc_hook.linux.files import MIB, read_optional
from hpc_hook.linux.programs import KEPT_OUTPUT, Outcome

OUTPUT = ".hpc-hook-tool"
_SETPRIV = "/usr/bin/setpriv"
_STATUS = "HPC_HOOK_TOOL_STATUS"


def words(
    container: Container, goals: list[Goal], scratch: str | None, log: tuple[str, str]
) -> str:
    """What the guard needs, or "" if Python has to reach these goals. `log` is for syslog."""
    if [goal.kind for goal in goals] != [INJECT_GPUS] or not scratch or goals[0].data["env"]:
        return ""
    argv, command = goals[0].data["argv"], container.engine.command
    # Only Python enters a user namespace, or sees a runtime of NVIDIA's that `podman start` brings.
    is_known = container.engine.is_runtime or ("run" in command and "start" not in command)
    if not (is_known and container.namespace("user").is_hosts):
        return ""
    if any(word.startswith(("--root=", "--debug=")) for word in argv):
        return ""
    priority = log[1].replace("error", "err")
    parts = [str(goals[0].data["seconds"]), scratch, container.rootfs, priority, log[0], *argv]
    text = "".join(parts)
    # JSON has to leave them as they are.
    is_plain = text.isascii() and text.isprintable() and not set(text) & set('|"\\')
    # Without this flag of util-linux 2.33 the tool would outlive a guard that is killed.
    can_tie = is_plain and "pdeathsig" in (read_optional(_SETPRIV, MIB) or "")
    return "|".join(parts) if can_tie else ""


def failure(scratch: str) -> Outcome | None:
    """How the tool ended, if the guard has run it and now calls us for that reason."""
    status = os.environ.get(_STATUS)
    if not status:
        return None
    with open(f"{scratch}/{OUTPUT}", "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - KEPT_OUTPUT))
        output = file.read().decode(errors="replace")
    number = None if status == "late" else int(status)
    return Outcome(128 - number if number and number > 128 else number, output)
