"""Leave a process that hands the launcher's PMI descriptor to the container's programs."""

from __future__ import annotations

import _socket
import os
import select
import sys

from hpc_hook.base.hints import Iterator
from hpc_hook.findings import Finding
from hpc_hook.job.created import Created
from hpc_hook.linux import descriptors, syscalls
from hpc_hook.linux.inroot import Root
from hpc_hook.rules.pmix.causes import PMI2_DESCRIPTOR_MISSING

_SOCKET = ".hpc-hook-pmi"  # In the container's /dev, where hook/preload/pmi.c looks for it.


def apply(created: Created, pid: int, descriptor: int) -> Iterator[Finding]:
    """Take the descriptor from podman, whose pid is `pid`, and offer it in the container."""
    try:
        channel = syscalls.pidfd_getfd(syscalls.pidfd_open(pid), descriptor)
        _socket.socket(fileno=channel).detach()  # It fails on anything but a socket.
        first = syscalls.pidfd_open(created.pid)
        listener = _listen(created)
    except OSError as error:
        yield PMI2_DESCRIPTOR_MISSING.finding("warning", f"descriptor {descriptor}: {error}")
        return
    if os.fork() == 0:
        try:
            descriptors.detach("hpc-hook-pmi", keep={channel, first, listener.fileno()})
            while first not in select.select([first, listener], [], [])[0]:
                _hand_over(listener, channel)
        finally:
            os._exit(0)


def _listen(created: Created) -> _socket.socket:
    folder = Root(f"/proc/{created.pid}/root{created.rootfs}").open("/dev")
    listener = _socket.socket(_socket.AF_UNIX)
    mask = os.umask(0)  # The container may run as any user, and nobody else can reach its /dev.
    try:
        listener.bind(f"{folder.path}/{_SOCKET}")
    finally:
        os.umask(mask)
    listener.listen()
    return listener


def _hand_over(listener: _socket.socket, channel: int) -> None:
    rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, channel.to_bytes(4, sys.byteorder)
    client = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
    try:
        client.sendmsg([b"1"], [rights])
    except OSError:
        pass  # The program that asked has ended.
    finally:
        client.close()
