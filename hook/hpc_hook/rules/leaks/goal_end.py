"""After a container's end, end the processes that carry its mark."""

from __future__ import annotations

import os

from hpc_hook.base import jsontext
from hpc_hook.findings import Finding
from hpc_hook.job.created import Created
from hpc_hook.linux.files import read_bytes
from hpc_hook.linux.processes import is_running
from hpc_hook.rules.leaks.goal_mark import RECORD, RECORD_VERSION
from hpc_hook.rules.leaks.sweep import sweep


def apply(created: Created, grace: float) -> list[Finding]:
    """End the processes that bear the mark of this container."""
    path = f"{created.scratch}/{RECORD}"
    if not os.path.exists(path):
        return []  # The start failed before anything was marked.
    record = jsontext.loads(read_bytes(path), path)
    # A bundle can serve a second container, whose record this then is.
    if record["version"] != RECORD_VERSION or is_running(*record["first"]):
        return []
    os.unlink(path)  # Slurm removes only its own files from a bundle.
    return sweep(record["mark"], grace)
