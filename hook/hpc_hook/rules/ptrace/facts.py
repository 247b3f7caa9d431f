"""Yama, which limits ptrace and its kin for the whole node."""

from __future__ import annotations

from hpc_hook.host import Host, fact
from hpc_hook.linux.files import read_optional


@fact("yama.scope", absent=None)
def scope(host: Host) -> int | None:
    """Read kernel.yama.ptrace_scope, from 0 to 3. None if the kernel has no Yama."""
    text = read_optional("/proc/sys/kernel/yama/ptrace_scope")
    return int(text) if text else None
