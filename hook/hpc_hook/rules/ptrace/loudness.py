"""How loud the rule's findings are."""

from __future__ import annotations

from hpc_hook.findings import Severity
from hpc_hook.plan import Container


def severity(container: Container) -> Severity:
    """Most jobs share no memory and work as they are, so only one that asked gets a warning."""
    return "warning" if container.launcher.get("HPC_HOOK_PTRACE") else "info"
