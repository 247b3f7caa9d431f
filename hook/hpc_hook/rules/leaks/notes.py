"""What the epilog found and left running.

A hook in a user namespace cannot look into other processes. It can read these notes, and see
whether the processes in them still run.
"""

from __future__ import annotations

import os

from hpc_hook.base import jsontext
from hpc_hook.base.errors import InputError
from hpc_hook.linux.files import list_optional, read_bytes, write_atomically
from hpc_hook.linux.processes import is_running
from hpc_hook.rules.leaks import NOTES, Leftover

NOTES_VERSION = 1


def read() -> list[Leftover]:
    """List the noted processes that still run."""
    return [leftover for path in _paths() for leftover in _still_running(path)]


def write(job: str, leftovers: list[Leftover]) -> None:
    """Note what a job has left running.

    A file for each job, since the epilogs of several run at once.
    """
    for path in _paths():
        if not _still_running(path):
            try:
                os.unlink(path)
            except FileNotFoundError:
                pass  # Another job's epilog was quicker.
    if leftovers:
        os.umask(0o022)
        os.makedirs(NOTES, exist_ok=True)
        note = {"version": NOTES_VERSION, "processes": leftovers}
        write_atomically(f"{NOTES}/{job}.json", jsontext.dumps(note))


def _paths() -> list[str]:
    return [f"{NOTES}/{name}" for name in list_optional(NOTES) if name.endswith(".json")]


def _still_running(path: str) -> list[Leftover]:
    try:
        note = jsontext.loads(read_bytes(path), path)
    except (OSError, InputError):
        return []
    processes = note["processes"] if note["version"] == NOTES_VERSION else []
    return [entry for entry in processes if is_running(entry["pid"], entry["started"])]
