"""Hand a command line to the module for its engine."""

from __future__ import annotations

import os
from collections.abc import Sequence

from hpc_hook.dryrun import enroot, oci_engines, srun
from hpc_hook.dryrun.running import not_run
from hpc_hook.engines.answer import Answer


def plans_for(words: Sequence[str], with_diff: bool) -> list[Answer]:
    """Give the plan of each container that the command would start."""
    program = os.path.basename(words[0]) if words else ""
    if program == "srun":
        return srun.ask(words, with_diff)
    if program == "enroot":
        return [enroot.ask(words, with_diff)]
    if program in ("podman", "docker"):
        return [oci_engines.ask(words)]
    raise not_run("the command must be `podman run`, `docker run`, `enroot start` or `srun`")
