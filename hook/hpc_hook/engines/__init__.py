"""What the engines call. Each entry point takes a Call and returns a status for the guard."""

from __future__ import annotations

import os

# Any other status is a crash, after which the guard warns and carries on without the hook.
DONE = 0
STAND_ASIDE = 76  # Carry on as if there were no hook. Anything worth saying has been said.
REFUSE = 77

# How long a start's delegates may take in all. The guard's last limit is a little longer.
DELEGATE_SECONDS = 600

# A launcher with this gets a plan and no start. srun passes SLURM_* on even with --export=NONE.
PLAN_VARIABLE = "SLURM_HPC_HOOK_PLAN"

PACKAGE = os.path.dirname(os.path.dirname(__file__))
GUARD = f"{PACKAGE}/guard"
START = f"{PACKAGE}/start.py"


class Call:
    """What the guard passes to an entry point."""

    def __init__(self, guard: list[str], caller_pid: int, arguments: list[str]) -> None:
        self.guard = guard  # The command that, with a mode appended, calls the hook again.
        self.caller_pid = caller_pid  # The engine's process, whose stderr the user is watching.
        self.arguments = arguments
