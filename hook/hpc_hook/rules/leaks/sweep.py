"""End what a container has left running."""

from __future__ import annotations

from hpc_hook.findings import Finding
from hpc_hook.host.holders import gpu_nodes
from hpc_hook.linux.processes import Status, status_of
from hpc_hook.rules.leaks import ending, mark, verdicts
from hpc_hook.rules.leaks.causes import CONTAINER_LEFT_PROCESSES

_ROUNDS = 5


def sweep(number: int, grace: float) -> list[Finding]:
    """End every process that bears this mark.

    Call this only once the container's first process has ended.
    """
    lines: dict[int, str] = {}
    outcomes: dict[int, str] = {}
    for _ in range(_ROUNDS):
        found = [status for status in _marked(number) if status.pid not in outcomes]
        if not found:
            break
        lines |= {status.pid: _describe(status) for status in found}
        # What a later round finds was forked during the grace period, and gets no second one.
        outcomes |= ending.end({s.pid: s.started for s in found}, 0 if outcomes else grace)
    return list(verdicts.findings(CONTAINER_LEFT_PROCESSES, lines, outcomes))


def _marked(number: int) -> list[Status]:
    # The mark is read again after the identity, in case the pid changed hands in between.
    found = (status_of(pid) for pid in mark.bearers(number))
    return [s for s in found if s and not s.ended and mark.is_on(s.pid, number)]


def _describe(status: Status) -> str:
    nodes = " ".join(gpu_nodes(status.pid))
    return f"pid {status.pid} ({status.name})" + (f" holds {nodes}" if nodes else "")
