"""Mark the container's processes, and keep the mark for `end-leftovers`."""

from __future__ import annotations

from hpc_hook.base import jsontext
from hpc_hook.base.hints import Iterator
from hpc_hook.findings import Finding
from hpc_hook.job.created import Created
from hpc_hook.linux.files import write_atomically
from hpc_hook.linux.processes import status_of
from hpc_hook.rules.leaks import mark

RECORD = ".hpc-hook-leaks.json"
RECORD_VERSION = 1


def apply(created: Created, job: str = "") -> Iterator[Finding]:
    """Mark the container's first process, and record the mark."""
    first = status_of(created.pid)
    if first is None:
        return
    number = mark.put(created.pid, job)
    if number is None:
        yield mark.no_room()
        return
    record = {"version": RECORD_VERSION, "mark": number, "first": [first.pid, first.started]}
    write_atomically(f"{created.scratch}/{RECORD}", jsontext.dumps(record), 0o600)
