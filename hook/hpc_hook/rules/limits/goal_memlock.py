"""Raise the limit on locked memory of the container's first process, where no spec can."""

from __future__ import annotations

import resource

from hpc_hook.edits import UNLIMITED
from hpc_hook.findings import Finding
from hpc_hook.job.created import Created


def apply(created: Created, limit: int) -> list[Finding]:
    value = resource.RLIM_INFINITY if limit == UNLIMITED else limit
    resource.prlimit(created.pid, resource.RLIMIT_MEMLOCK, (value, value))
    return []
