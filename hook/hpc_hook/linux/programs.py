"""Run one of the host's programs, with an explicit environment and a time limit.

`subprocess` takes longer to import than the hook takes to run.
"""

from __future__ import annotations

import os
import select
import time

from hpc_hook.base.hints import Mapping, Sequence
from hpc_hook.linux import descriptors

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
KEPT_OUTPUT = 1 << 16
SIGKILL, SIGPIPE, SIGALRM = 9, 13, 14
_IDLE_SECONDS = 0.1
# The leader of a program's process group. Its stdin ends when we do, however we die.
_KEEPER = ["/bin/sh", "-c", "read -r _; kill -9 0", "hpc-hook-keeper"]


class Outcome:
    """How a program ended, and what it wrote."""

    def __init__(self, status: int | None, output: str) -> None:
        self.status = status  # None: ended at the time limit. Negative: ended by that signal.
        self.output = output  # The end of what it wrote to stdout and stderr.


def which(name: str, path: str = PATH) -> str | None:
    """Find a program on a PATH."""
    for folder in path.split(":"):
        candidate = os.path.join(folder, name)
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    return None


def run(
    argv: Sequence[str], seconds: float, env: Mapping[str, str] | None = None, stdin: bytes = b""
) -> Outcome:
    """Run a program, whose argv[0] is an absolute path, in a process group of its own.

    That whole group is killed at the limit, or if this process dies first.
    """
    deadline = time.monotonic() + seconds
    lifeline, held = os.pipe()
    reader, writer = os.pipe()
    with open(held, "wb"), open(reader, "rb"):
        with open(lifeline, "rb"), open(writer, "wb"):
            keeper = _spawn(_KEEPER, {}, {0: lifeline, 1: lifeline, 2: lifeline}, group=0)
            try:
                pid = _start(argv, {"PATH": PATH, **(env or {})}, stdin, writer, keeper)
            except BaseException:
                _dismiss(keeper)
                raise
        outcome = _collect(pid, reader, deadline)
        if outcome.status is None:
            # No waiting: a process that is stuck in the GPU driver may never end.
            os.killpg(keeper, SIGKILL)
        _dismiss(keeper)
        return outcome


def _dismiss(keeper: int) -> None:
    os.kill(keeper, SIGKILL)
    os.waitpid(keeper, 0)


def _start(
    argv: Sequence[str], env: Mapping[str, str], stdin: bytes, output: int, group: int
) -> int:
    source, sink = os.pipe()
    with open(source, "rb", buffering=0):
        with open(sink, "wb") as pipe:
            pipe.write(stdin)  # An OCI state fits the pipe's buffer.
        return _spawn(argv, env, {0: source, 1: output, 2: output}, group)


def _spawn(argv: Sequence[str], env: Mapping[str, str], streams: dict[int, int], group: int) -> int:
    actions: list[tuple[int, ...]] = [(os.POSIX_SPAWN_DUP2, d, to) for to, d in streams.items()]
    # Among those that we inherited is enroot's lock on the root filesystem.
    actions += [(os.POSIX_SPAWN_CLOSE, d) for d in descriptors.beyond_standard()]
    defaults = [SIGPIPE, SIGALRM]
    return os.posix_spawn(
        argv[0], list(argv), env, file_actions=actions, setpgroup=group, setsigdef=defaults
    )


def _collect(pid: int, reader: int, deadline: float) -> Outcome:
    # A grandchild may hold the pipe open, so the program's own end decides.
    output, watched, pause = b"", [reader], _IDLE_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        descriptors.end_if_abandoned()
        if select.select(watched, [], [], min(left, pause))[0]:
            chunk = os.read(reader, KEPT_OUTPUT)
            output = (output + chunk)[-KEPT_OUTPUT:]
            if chunk:
                continue
            watched, pause = [], 0.00005
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return Outcome(os.waitstatus_to_exitcode(status), output.decode(errors="replace"))
        pause = min(pause * 2, _IDLE_SECONDS)
    return Outcome(None, output.decode(errors="replace"))
