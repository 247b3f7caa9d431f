"""Reads slurm.conf, and the files in its syntax, as Slurm does. Nothing asks the controller."""

from __future__ import annotations

import errno
import os

from hpc_hook.base.errors import InputError
from hpc_hook.base.hints import Collection, Iterator
from hpc_hook.linux.files import MIB, read_bytes

# The last one is where a configless slurmd keeps the controller's files.
_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
USUAL_PATHS = tuple(f"{folder}/slurm.conf" for folder in _FOLDERS)
_MAX_FILE, _MAX_FILES = 64 * MIB, 1000


def conf_lines(path: str) -> list[str] | None:
    """The settings' lines, with each `Include` in its place. None: a file cannot be read."""
    lines: list[str] = []
    try:
        pending, files = _lines_of(path)[::-1], 1
        while pending:
            line = pending.pop()
            if not (line[:7].lower() == "include" and line[7:8].isspace()):
                lines.append(line)
                continue
            name = line.split()[1]
            if "*" in name:
                continue  # Slurm has no patterns, and passes over such a line.
            if (files := files + 1) > _MAX_FILES:
                return None
            if "%c" in name:
                cluster = values(lines, ["clustername"]).get("clustername", "")
                name = name.replace("%c", cluster.lower())
            pending += _lines_of(os.path.join(os.path.dirname(path), name))[::-1]
    except (OSError, InputError):
        return None
    return lines


def _lines_of(path: str) -> list[str]:
    if not os.path.isfile(path):  # A launcher can name the file, and a FIFO would block.
        raise FileNotFoundError(errno.ENOENT, "not a file", path)
    text = os.fsdecode(read_bytes(path, _MAX_FILE)).removeprefix("\ufeff").replace("\\#", "\0")
    bare = "\n".join(line.partition("#")[0].rstrip() for line in text.split("\n"))
    joined = bare.replace("\\\n", "").replace("\0", "#")
    return list(filter(None, map(str.strip, joined.split("\n"))))


def pairs(line: str) -> Iterator[tuple[str, str]]:
    """A line's keys, in lower case, with their values."""
    while "=" in line:
        key, _, rest = line.partition("=")
        rest = rest.lstrip()
        if rest.startswith('"'):
            value, _, line = rest[1:].partition('"')
        else:
            value, line = [*rest.split(None, 1), "", ""][:2]
        yield key.strip().lower(), value


def values(lines: list[str], keys: Collection[str]) -> dict[str, str]:
    """The last value of each of these lower-case keys."""
    # Most of a large site's lines describe nodes and partitions.
    general = (line for line in lines if not line.lower().startswith(("nodename", "partitionname")))
    return {key: value for line in general for key, value in pairs(line) if key in keys}
