"""The rule's part of `doctor`."""

from __future__ import annotations

from hpc_hook.base.text import at_most
from hpc_hook.diagnosis.verdict import Verdict, failed, passed, with_driver
from hpc_hook.host import Host, system
from hpc_hook.rules.leaks import facts as leaks
from hpc_hook.rules.leaks.causes import LEAKED_GPU_WORKERS


@with_driver
def leaked_processes(host: Host) -> Verdict:
    """Check that no leaked process holds a GPU."""
    found = {leak["pid"]: leak for leak in (*leaks.noted(host), *leaks.found(host))}
    lines = [f"pid {pid} ({p['name']}) holds {', '.join(p['nodes'])}" for pid, p in found.items()]
    if lines:
        return failed(LEAKED_GPU_WORKERS.finding("warning", *at_most(8, lines)))
    return passed("none" if system.is_root(host) else "none of this user's")


CHECKS = {"leaks": leaked_processes}
