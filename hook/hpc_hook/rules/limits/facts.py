"""Memory, the limit on locking it, and RDMA devices."""

from __future__ import annotations

import os
import resource

from hpc_hook.base.hints import TypedDict
from hpc_hook.edits import UNLIMITED
from hpc_hook.host import Host, fact
from hpc_hook.linux.files import list_optional


class Memlock(TypedDict):
    soft: int
    hard: int
    highest: int  # What this process, and so a runtime beside it, may raise both to.


RDMA_FOLDER = "/dev/infiniband"


@fact("limits.memory", absent=None, compared=False)
def memory(host: Host) -> int | None:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@fact("limits.filesystem_size", absent=None, compared=False)
def filesystem_size(host: Host, path: str) -> int | None:
    try:
        status = os.statvfs(path)
    except OSError:
        return None
    return status.f_blocks * status.f_frsize


@fact("limits.memlock", absent=None, compared=False)
def memlock(host: Host) -> Memlock | None:
    """Found by trying: root may lack the capability, and a security module can overrule it."""
    before = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    soft, hard = (limit & UNLIMITED for limit in before)
    try:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (before[0], resource.RLIM_INFINITY))
    except (ValueError, OSError):
        return {"soft": soft, "hard": hard, "highest": hard}
    resource.setrlimit(resource.RLIMIT_MEMLOCK, before)
    return {"soft": soft, "hard": hard, "highest": UNLIMITED}


@fact("limits.rdma_nodes", absent=[], compared=False)
def rdma_nodes(host: Host) -> list[str]:
    names = list_optional(RDMA_FOLDER)
    return [f"{RDMA_FOLDER}/{name}" for name in names if name.startswith("uverbs")]
