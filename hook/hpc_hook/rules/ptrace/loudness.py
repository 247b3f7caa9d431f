"""How loud the rule's findings are."""

from __future__ import annotations

from hpc_hook.findings import Severity
from hpc_hook.plan import Container


def severity(container: Container) -> Severity:
    """Choose a warning only for a job that asked, since most jobs share no memory."""
    return "warning" if container.launcher.get("HPC_HOOK_PTRACE") else "info"
