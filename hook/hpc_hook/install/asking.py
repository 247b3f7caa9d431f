"""Asks an engine's own program, where there is one to run."""

from __future__ import annotations

import subprocess
from functools import cache

from hpc_hook.install.tree import Tree
from hpc_hook.linux.programs import PATH

_SECONDS = 10


class NoAnswer(Exception):
    """The program is missing, is an image's, or failed."""


class Failed(NoAnswer):
    """It ran, and ended with an error."""


def ask(tree: Tree, name: str, *arguments: str, **env: str) -> str:
    """Its standard output, without the warnings that engines print beside it."""
    program = tree.program(name) if tree.is_live else None
    if program is None:
        raise NoAnswer(f"there is no {name} to ask")
    return _output(name, program, *arguments, **env)


@cache
def _output(name: str, program: str, *arguments: str, **env: str) -> str:
    try:
        result = subprocess.run(
            [program, *arguments],
            env={"PATH": PATH, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoAnswer(str(error)) from None
    if result.returncode:
        last = result.stderr.strip().rpartition("\n")[2]
        raise Failed(f"`{' '.join([name, *arguments])}` failed: {last[:300]}")
    return result.stdout
