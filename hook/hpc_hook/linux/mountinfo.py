"""The kernel's table of mounts, and the escapes that it shares with fstab."""

from __future__ import annotations

from hpc_hook.base.data import Record
from hpc_hook.base.hints import Iterable

# The backslash comes last, so that what it uncovers is not read again.
_ESCAPES = (("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\"))


class MountRow(Record):
    """One mount of /proc/PID/mountinfo."""

    def __init__(self, target: str, kind: str, options: list[str], root: str = "/") -> None:
        self.target = target
        self.kind = kind
        self.options = options  # The mount's own, then its filesystem's.
        self.root = root  # The folder of the filesystem that shows at the target.


def unescape(field: str) -> str:
    """Undo the octal escapes of mountinfo and fstab."""
    for escape, char in _ESCAPES:
        field = field.replace(escape, char)
    return field


def parse_mountinfo(lines: Iterable[str]) -> list[MountRow]:
    """Read the lines of /proc/PID/mountinfo."""
    rows = []
    for line in lines:
        before, _, after = line.partition(" - ")
        mount, filesystem = before.split(" "), after.split(" ")
        if len(mount) >= 6 and len(filesystem) >= 3:
            options = f"{mount[5]},{filesystem[2]}".split(",")
            rows.append(MountRow(unescape(mount[4]), filesystem[0], options, unescape(mount[3])))
    return rows
