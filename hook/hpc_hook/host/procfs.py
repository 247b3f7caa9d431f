"""How the node's /proc is mounted."""

from __future__ import annotations

from hpc_hook.host import Host, fact
from hpc_hook.linux.files import MIB, read_optional
from hpc_hook.linux.mountinfo import MountRow, parse_mountinfo

# The kernel keeps these empty for others to mount on, so a mount there hides nothing.
_ALWAYS_EMPTY = ("/sys/fs/binfmt_misc", "/fs/nfsd")


def _mounts_with(text: str) -> list[MountRow]:
    table = read_optional("/proc/self/mountinfo", 64 * MIB) or ""
    return parse_mountinfo(line for line in table.split("\n") if text in line)


@fact("procfs.hidepid", absent=None)
def hidepid(host: Host) -> str | None:
    """Read the `hidepid` option of the node's /proc, where it hides anything."""
    tops = [row for row in _mounts_with(" /proc") if row.target == "/proc"]
    return hidepid_in(tops[-1].options) if tops else None


def hidepid_in(options: list[str]) -> str | None:
    """Pick the value of `hidepid` from mount options, where it hides anything."""
    values = [option[8:] for option in options if option.startswith("hidepid=")]
    return values[-1] if values and values[-1] not in ("0", "off") else None


@fact("procfs.covered", absent=[])
def covered(host: Host) -> list[str]:
    """Mounts that hide part of /proc, so that a user namespace cannot mount a new procfs.

    There are none if another procfs is wholly in view, since that is all the kernel asks for.
    """
    hiding = _hiding("/proc", _mounts_with(" /proc"))
    rows = _mounts_with("") if hiding else []
    whole = [row.target for row in rows if row.kind == "proc" and row.root == "/"]
    return hiding if all(_hiding(target, rows) for target in whole) else []


def _hiding(procfs: str, rows: list[MountRow]) -> list[str]:
    below = {row.target for row in rows if row.target.startswith(f"{procfs}/")}
    return sorted(below - {procfs + path for path in _ALWAYS_EMPTY})
