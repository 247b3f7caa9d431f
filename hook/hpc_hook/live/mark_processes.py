"""Mark the container's processes, and keep the mark for `end-leftovers`."""

from __future__ import annotations

from hpc_hook import jsontext
from hpc_hook.leaks import mark, status_of
from hpc_hook.linux.files import write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from hpc_hook.findings import Finding
    from hpc_hook.live import Site

RECORD = ".hpc-hook-leaks.json"
RECORD_VERSION = 1


def apply(site: Site, job: str = "") -> Iterator[Finding]:
    first = status_of(site.pid)
    if first is None:
        return
    number = mark.put(site.pid, job)
    if number is None:
        yield mark.no_room()
        return
    record = {"version": RECORD_VERSION, "mark": number, "first": [first.pid, first.started]}
    write_atomically(f"{site.scratch}/{RECORD}", jsontext.dumps(record), 0o600)
