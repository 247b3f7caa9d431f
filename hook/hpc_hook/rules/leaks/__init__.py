"""Name what earlier runs left on the GPUs, and end what this container leaves."""

from __future__ import annotations

from hpc_hook.base.hints import TypedDict
from hpc_hook.job.container import Container


class Leftover(TypedDict):
    pid: int
    started: int
    name: str
    uid: int
    nodes: list[str]
    job: str
    reason: str


GRACE_SECONDS, MAX_GRACE_SECONDS = 3, 15
NOTES = "/run/hpc-hook/leftovers"
OPTIONS = {
    "grace": {
        "type": "number",
        "minimum": 0,
        "maximum": MAX_GRACE_SECONDS,
        "default": GRACE_SECONDS,
    }
}


def restricts(container: Container) -> bool:
    """The clean-up protects the next job, so it is not this image's to decline."""
    return True
