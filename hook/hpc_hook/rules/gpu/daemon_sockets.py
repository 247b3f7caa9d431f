"""The daemons' sockets as CDI lists them: plain mounts, which are made before any hook runs."""

from __future__ import annotations

from hpc_hook.host import paths
from hpc_hook.plan import Container, Finding, Host
from hpc_hook.rules.sockets import causes

_ENDINGS = ("/nvidia-persistenced/socket", "/nvidia-fabricmanager/socket")


def needless_mount(
    container: Container, host: Host, source: str, destination: str
) -> Finding | None:
    """Why this mount is better left out, if it is a daemon's socket and there is a reason."""
    if not destination.endswith(_ENDINGS):
        return None
    # A snapshot knows nothing of a path that no one has asked it about.
    if host.live and paths.entry(host, source) is None:
        return causes.DAEMON_SOCKET_MISSING.finding("warning", f"{source} is missing")
    holder = container.mount_holding(destination.rpartition("/")[0])
    if holder is None or not holder.is_bind:
        return None
    seen = paths.resolved(host, holder.source + destination.removeprefix(holder.destination))
    if seen is None or seen != paths.resolved(host, source):
        return None
    found = f"the mount at {holder.destination} shows {destination} already"
    return causes.PERSISTENCED_SOCKET_EXISTS.finding("info", found)
