"""What this process has open, and whether the guard still listens to it."""

from __future__ import annotations

import os

from hpc_hook.linux.files import list_optional

_to_guard: int | None = None


def beyond_standard() -> list[int]:
    """List the open descriptors above 2. The listing's own is among them, and closed by now."""
    return [number for number in map(int, list_optional("/proc/self/fd")) if number > 2]


def detach(name: str, keep: set[int]) -> None:
    """Make this child a process that outlives the hook, with only these descriptors."""
    from hpc_hook.linux import syscalls

    os.setsid()
    os.chdir("/")
    syscalls.set_process_name(name)
    # One of the others is enroot's lock on the root filesystem, and a pipe would keep srun waiting.
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)
    for descriptor in set(beyond_standard()) - keep:
        os.closerange(descriptor, descriptor + 1)


def answer_to_guard_on(descriptor: int) -> None:
    """Turn `end_if_abandoned` on. Only container starts do."""
    global _to_guard
    _to_guard = descriptor


def end_if_abandoned() -> None:
    """End this process if the guard was killed, which leaves its pipe without a reader."""
    if _to_guard is not None:
        import select

        watcher = select.poll()
        watcher.register(_to_guard, select.POLLERR)
        if watcher.poll(0):
            os._exit(1)
