"""Names, as /etc/hosts has them.

podman, from 4.6, mounts an empty file there and fills it after all hooks. So an empty file that is
mounted says nothing yet, while an empty one of the image's is final.
"""

from __future__ import annotations

from hpc_hook.host import netns
from hpc_hook.linux.inroot import Handle, Root
from hpc_hook.plan import Container, Host

PATH = "/etc/hosts"


def is_loopback(address: str) -> bool:
    return address.startswith("127.") or address == "::1"


def look_up(hosts: str | None, name: str) -> str | None:
    """The address that a name, or a literal, stands for without DNS."""
    if address := netns.literal(name):
        return address
    name = name.lower()
    lines = (line for line in (hosts or "").lower().split("\n") if name in line)
    rows = (line.partition("#")[0].split() for line in lines)
    addresses = (netns.literal(row[0]) for row in rows if name in row[1:])
    return next(filter(None, addresses), "127.0.0.1" if name == "localhost" else None)


def seen_by(container: Container, host: Host) -> str | None:
    """The /etc/hosts that the container will have, or None if that cannot be told."""
    if source := container.host_path(PATH):
        return netns.hosts_file(host, source) or None
    image = container.image()
    return in_root(image) if image else None


def in_root(root: Root) -> str | None:
    """Read the /etc/hosts of a root filesystem."""
    try:
        data = root.read(PATH, netns.MAX_HOSTS_FILE, head=True)
    except PermissionError:
        return None
    if data is None:
        return ""
    if not data and _mount_of(root.open(PATH)) != _mount_of(root.top):
        return None
    return data.decode(errors="surrogateescape") if len(data) < netns.MAX_HOSTS_FILE else None


def _mount_of(handle: Handle) -> str:
    """The mount's id. A bind mount from the image's own filesystem has the same device number."""
    with open(f"/proc/self/fdinfo/{handle.descriptor}") as lines:
        return next(line for line in lines if line.startswith("mnt_id:"))


def host_name(container: Container, host: Host) -> str:
    """The container's host name, which is empty if it shares another container's."""
    inherited = "" if container.namespace("uts").joined else netns.node_name(host)
    return container.spec.get("hostname") or inherited
