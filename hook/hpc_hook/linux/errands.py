"""Work that may hang, and that a container's start must not wait for, done in a child."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import marshal
import os
import select

from hpc_hook.base.hints import Any, Callable
from hpc_hook.linux import descriptors
from hpc_hook.linux.processes import status_of

# A start sends at most four errands that hang: one to the cache, and one from each of its hooks.
_PATIENCE_SECONDS = 0.15
_GLANCE_SECONDS = 0.02
_LIFE_SECONDS = 10


def attempt(work: Callable[[], Any], patience: float = _PATIENCE_SECONDS) -> Any:
    """Return the plain data that `work` gives, or None if it fails or is blocked for long.

    A child that is late goes on by itself for some seconds. A thread would not do: one that is
    stuck in a filesystem can keep its process from ending.
    """
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0):
        with open(writer, "wb", buffering=0):
            try:
                child = os.fork()
            except OSError:
                return None
            if child == 0:
                _serve(work, writer)
        answer = _await(child, reader, patience)
    return marshal.loads(answer) if answer else None


def _serve(work: Callable[[], Any], writer: int) -> None:
    try:
        # An engine waits for the end of a hook's pipes, and enroot for its lock.
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in {0, 1, 2, *descriptors.beyond_standard()} - {writer, null}:
            os.dup2(null, descriptor)
        _signal.signal(_signal.SIGALRM, _signal.SIG_DFL)
        _signal.alarm(_LIFE_SECONDS)
        answer = marshal.dumps(work())
        with open(writer, "wb") as pipe:
            pipe.write(len(answer).to_bytes(8, "little") + answer)
    finally:
        os._exit(0)


def _await(child: int, reader: int, patience: float) -> bytes | None:
    data = b""
    while patience > 0:
        if not select.select([reader], [], [], _GLANCE_SECONDS)[0]:
            patience -= counted(_GLANCE_SECONDS, child)
        elif chunk := os.read(reader, 1 << 20):
            data += chunk
        else:
            os.waitpid(child, 0)
            return data[8:] if len(data) - 8 == int.from_bytes(data[:8], "little") else None
    return None


def counted(seconds: float, pid: int) -> float:
    """How much of a wait for a process counts. One that only lacks a CPU does not hang."""
    status = status_of(pid)
    return seconds / 20 if status and status.is_runnable else seconds
