"""Keep the step's IPC namespace for as long as this container runs."""

from __future__ import annotations

from hpc_hook.findings import Finding
from hpc_hook.host import step_ipc
from hpc_hook.job.created import Created


def apply(created: Created, path: str) -> list[Finding]:
    """Hold the namespace for the container's process at the start, and let go after the end."""
    if created.pid:
        step_ipc.hold(path, created.id, created.pid)
    else:
        step_ipc.release(path, created.id)
    return []
