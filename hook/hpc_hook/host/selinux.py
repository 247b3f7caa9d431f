"""SELinux on this node."""

from __future__ import annotations

from hpc_hook.host import Host, fact
from hpc_hook.linux.files import read_optional

_FOLDER = "/sys/fs/selinux"


@fact("selinux.mode", absent=None)
def mode(host: Host) -> str | None:
    """Read SELinux's mode: "enforcing", "permissive", or None where it is off or hidden."""
    return {"1": "enforcing", "0": "permissive"}.get(_first_word("enforce"))


@fact("selinux.boolean", absent=False)
def boolean(host: Host, name: str) -> bool:
    """Read one of SELinux's booleans."""
    return _first_word(f"booleans/{name}") == "1"


def _first_word(name: str) -> str:
    return (read_optional(f"{_FOLDER}/{name}") or "").partition(" ")[0].strip()
