"""Asks the node's running Docker daemon, which knows only what daemon.json said when last read."""

from __future__ import annotations

import http.client
import json
import socket

from hpc_hook.host import Host, system

_SOCKET = "/run/docker.sock"
_SECONDS = 1


def lacks_runtime(name: str) -> bool:
    """False also where there is no answer: a daemon that starts later reads the file."""
    if "dockerd" not in system.daemons(Host()):
        return False  # Connecting would make systemd start it.
    connection = http.client.HTTPConnection("localhost")
    try:
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(_SECONDS)
            connection.sock.connect(_SOCKET)
            connection.request("GET", "/info")
            return name not in json.load(connection.getresponse())["Runtimes"]
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
        return False
