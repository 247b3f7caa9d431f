"""Work inside another process's namespace, in a child, since there may be no way back."""

from __future__ import annotations

import marshal
import os

from hpc_hook.base.hints import Any, Callable
from hpc_hook.linux import syscalls
from hpc_hook.linux.files import MIB, read_descriptor


def enter(pid: int, kind: str) -> None:
    """Join a process's namespace: "mnt" or "net"."""
    path = f"/proc/{pid}/ns/{kind}"
    if os.readlink(path) == os.readlink(f"/proc/self/ns/{kind}"):
        return
    with open(path, "rb", buffering=0) as namespace:
        try:
            syscalls.setns(namespace.fileno())
        except PermissionError:
            # A plain user has capabilities only inside the container's own user namespace.
            with open(f"/proc/{pid}/ns/user", "rb", buffering=0) as owner:
                syscalls.setns(owner.fileno())
            syscalls.setns(namespace.fileno())


def call_inside(pid: int, kind: str, work: Callable[[], Any]) -> Any:
    """Return the plain data that `work` gives in that namespace."""
    return _call_in_child(lambda: enter(pid, kind), work)


def call_as_container_root(pid: int, work: Callable[[], Any]) -> Any:
    """Return the plain data that `work` gives where a `createContainer` hook would run it."""

    def join() -> None:
        # All are opened first: in the user namespace we have no rights over /proc/PID.
        paths = (f"/proc/{pid}/ns/{kind}" for kind in ("user", "pid", "mnt"))
        own = {os.readlink(f"/proc/self/ns/{kind}") for kind in ("pid", "mnt")}
        for namespace in [os.open(p, os.O_RDONLY) for p in paths if os.readlink(p) not in own]:
            syscalls.setns(namespace)
        os.setgid(0)
        os.setuid(0)  # Any other uid would lose its capabilities with the next program.
        syscalls.become_dumpable()  # NVIDIA's tool opens its parent's namespaces in /proc.

    # Only a child gets into the PID namespace.
    return _call_in_child(join, lambda: _call_in_child(lambda: None, work))


def _call_in_child(prepare: Callable[[], None], work: Callable[[], Any]) -> Any:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            with open(writer, "wb") as pipe:
                pipe.write(marshal.dumps(_attempt(prepare, work)))
        finally:
            os._exit(0)
    os.close(writer)
    answer = read_descriptor(reader, 16 * MIB, "the answer from the container")
    os.close(reader)
    os.waitpid(child, 0)
    fault, result = marshal.loads(answer) if answer else ("the child process was killed", None)
    if fault:
        raise ChildProcessError(fault)
    return result


def _attempt(prepare: Callable[[], None], work: Callable[[], Any]) -> tuple[str, Any]:
    try:
        prepare()
        syscalls.die_with_parent()  # Only now, as a change of ids undoes it.
        return "", work()
    except Exception as error:
        return f"{type(error).__name__}: {error}", None
