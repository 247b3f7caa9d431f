"""The rules. Each is one module here, and changes nothing itself.

    def plan(container: Container, host: Host, settings: Settings) -> Steps

yields findings, edits and repairs. A rule sees the edits of those before it. At the level `warn`
its edits are dropped for it; it asks for `settings.level` only to tell `full` from `fix`. From
`fix` up, a finding of severity `error` refuses the start. A rule may also define

    OPTIONS    its config keys, each as a JSON schema with a "default"
    restricts  a function of the container: true where the image must not be able to decline it
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Goals run in this order too, except that the GPU delegate waits for all others of its stage.
NAMES = ("proc", "gpu", "sockets", "pmix", "ptrace", "rendezvous", "limits", "leaks")
# The module that reaches each kind of goal. A running container's hooks name these kinds, so none
# may change.
GOALS = {
    "preload": "live.preload",
    "procfs": "live.procfs",
    "inject-gpus": "live.inject_gpus",
    "cdi-hooks": "live.cdi_hooks",
    "cdi-nodes": "live.cdi_nodes",
    "socket-target": "live.socket_target",
    "mps-target": "live.mps_target",
    "check-network": "live.check_network",
    "grow-shm": "live.grow_shm",
    "raise-memlock": "live.raise_memlock",
    "mark-processes": "live.mark_processes",
    "end-leftovers": "live.end_leftovers",
    "watch-container": "live.watch_container",
}


def load(name: str) -> Any:
    __import__(f"{__name__}.{name}")
    return sys.modules[f"{__name__}.{name}"]
