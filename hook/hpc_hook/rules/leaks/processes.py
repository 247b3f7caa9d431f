"""The node's processes as a tree, and the pipes between them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property

from hpc_hook.linux.processes import Status, all_pids, is_init, open_files, open_flags, status_of

# Beside a PID namespace's first process, these adopt orphans.
REAPERS = frozenset(
    ("systemd", "slurmstepd", "conmon", "containerd-shim", "tini", "catatonit", "docker-init")
)


class Processes:
    """All processes that can be seen from here."""

    def __init__(self) -> None:
        self.by_pid = {pid: status for pid in all_pids() if (status := status_of(pid))}

    def lineage(self, pid: int) -> Iterator[Status]:
        """A process, then its ancestors."""
        seen = set()
        while pid in self.by_pid and pid not in seen:
            seen.add(pid)
            yield self.by_pid[pid]
            pid = self.by_pid[pid].parent

    def named(self, name: str) -> list[Status]:
        """List the processes of this name."""
        return [status for status in self.by_pid.values() if status.name == name]

    def children(self, pid: int) -> list[Status]:
        """List a process's children."""
        return [status for status in self.by_pid.values() if status.parent == pid]

    def is_reaper(self, pid: int) -> bool:
        """Whether it adopts orphans, as far as /proc tells. hidepid hides all but our own."""
        status = self.by_pid.get(pid)
        return status is None or status.name in REAPERS or is_init(pid)

    def may_have_adopted(self, child: Status) -> bool:
        """Whether its parent may be another than the one that started it.

        False where the parent shares the child's session and has never lost a process.
        """
        parent = self.by_pid.get(child.parent)
        if parent is None or child.session not in (parent.session, child.pid):
            return True
        return parent.has_waited or any(status.ended for status in self.children(parent.pid))

    def twins(self, child: Status) -> list[int]:
        """The other forks of the same process that have the same parent now."""
        others = (status for status in self.children(child.parent) if status.pid != child.pid)
        return [status.pid for status in others if child.layout and status.layout == child.layout]

    def loose_ends(self, status: Status) -> set[int]:
        """The access modes of its pipes whose other end is gone. A twin's copy does not count."""
        ignored = self.twins(status)
        return {
            mode
            for pipe, mode in pipe_ends(status.pid)
            if not any(
                (pipe, mode ^ os.O_WRONLY) in pipe_ends(pid, first=0)
                for pid in self._holders_by_pipe.get(pipe, ())
                if pid not in ignored
            )
        }

    @cached_property
    def _holders_by_pipe(self) -> dict[str, set[int]]:
        holders: dict[str, set[int]] = {}
        for pid in self.by_pid:
            for path in open_files(pid).values():
                holders.setdefault(path, set()).add(pid)
        return holders


def pipe_ends(pid: int, first: int = 3) -> set[tuple[str, int]]:
    """Each pipe from this descriptor on, with O_RDONLY or O_WRONLY."""
    pipes = ((fd, path) for fd, path in open_files(pid).items() if path.startswith("pipe:"))
    return {(path, open_flags(pid, fd) & os.O_ACCMODE) for fd, path in pipes if fd >= first}


def share_a_pipe(one: int, other: int) -> bool:
    """Whether two processes have a pipe in common, beyond their standard streams."""
    return bool({pipe for pipe, _ in pipe_ends(one)} & {pipe for pipe, _ in pipe_ends(other)})
