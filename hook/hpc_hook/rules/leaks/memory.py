"""GPU memory in use, as nvidia-smi gives it."""

from __future__ import annotations

import os

from hpc_hook.host.holders import gpu_nodes
from hpc_hook.linux import programs

_SECONDS = 10
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # A constant of the kernel.


def _query(option: str) -> list[tuple[str, int]]:
    """Rows of a name and MiB. None without the tool, and none where it says [N/A]."""
    tool = programs.which("nvidia-smi", os.environ.get("PATH") or programs.PATH)
    if tool is None:
        return []
    # Some images find the driver's libraries only through this variable.
    env = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    argv = [os.path.abspath(tool), option, "--format=csv,noheader,nounits"]
    outcome = programs.run(argv, _SECONDS, env)
    rows = (line.partition(", ") for line in outcome.output.splitlines() if outcome.status == 0)
    return [(name, int(mib)) for name, _, mib in rows if mib.isdecimal()]


def by_gpu() -> dict[str, int]:
    """Give the MiB in use by UUID, with what a dead parent's workers keep allocated."""
    return dict(_query("--query-gpu=uuid,memory.used"))


def by_process() -> dict[int, int]:
    """Give the MiB in use by pid.

    Empty where the driver's pids may be those of another PID namespace.
    """
    used: dict[int, int] = {}
    for pid, mib in _query("--query-compute-apps=pid,used_memory"):
        if pid.isdecimal():
            used[int(pid)] = used.get(int(pid), 0) + mib
    on_host = os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE
    return used if on_host or all(map(gpu_nodes, used)) else {}
