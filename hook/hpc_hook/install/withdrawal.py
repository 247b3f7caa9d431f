"""Removing files that an engine first lists and then opens, without failing a start in between.

podman gives up if a drop-in has gone by then, and enroot if a hook has. So such a file is first
emptied, and goes only at a moment when no start is at that point.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from hpc_hook.base.errors import InputError
from hpc_hook.install import enroot, podman
from hpc_hook.install.context import Context
from hpc_hook.install.tree import Tree

# Both a script and a containers.conf.
EMPTY = "#!/bin/sh\n# Left by `hpc-hook uninstall` on a busy node. It does nothing, and can go.\n"
_PATIENCE_SECONDS = 3
_PODMAN_READS_SECONDS = 2


def commit(context: Context) -> None:
    """Make the staged changes."""
    tree, emptied = context.tree, []
    for change in tree.changes() if tree.is_live else ():
        if change.before and not change.after and _is_listed(change.path):
            tree.write(change.path, EMPTY, change.before.mode)
            emptied.append(change.path)
    tree.commit()
    for path in _remove_when_quiet(tree, emptied):
        context.note(
            f"Containers are starting, so {path} was only emptied. The next `hpc-hook uninstall`"
            " removes it."
        )


def stage_leftovers(tree: Tree) -> None:
    """Stage the removal of what an earlier uninstall could only empty."""
    paths = [podman.DROP_IN]
    with suppress(InputError):
        paths.append(f"{enroot.hooks_folder(tree)}/{enroot.HOOK_NAME}")
    for path in paths:
        if tree.text(path) == EMPTY:
            tree.remove(path)


def _is_listed(path: str) -> bool:
    return path.endswith(f"/{enroot.HOOK_NAME}") or "/containers.conf.d/" in path


def _remove_when_quiet(tree: Tree, paths: list[str]) -> list[str]:
    """Return those that had to stay."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while paths and time.monotonic() < deadline:
        starting = set(_starting_engines())
        busy = [p for p in paths if ("enroot" if p.endswith(".sh") else "podman") in starting]
        for path in set(paths) - set(busy):
            os.unlink(tree.locate(path))
        if paths := busy:
            time.sleep(0.1)
    return paths


def _starting_engines() -> Iterable[str]:
    booted = psutil.boot_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            name = process.name()
            if name == "podman":
                age = time.clock_gettime(time.CLOCK_BOOTTIME) - (process.create_time() - booted)
                if age < _PODMAN_READS_SECONDS:
                    yield "podman"
            # The shell that runs enroot's hooks becomes the job once they are done.
            elif name == "bash" and 'runtime::_start "$@"' in process.cmdline():
                yield "enroot"
