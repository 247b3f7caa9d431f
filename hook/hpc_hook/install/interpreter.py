"""The Python and the package that the guard will run."""

from __future__ import annotations

import compileall
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpc_hook.base.errors import InputError
from hpc_hook.base.text import at_most
from hpc_hook.engines import PACKAGE, START
from hpc_hook.install import INSTALLED_GUARD, access
from hpc_hook.install.tree import Tree
from hpc_hook.linux.files import read_optional

# A start that reads a config file or a CDI spec imports these.
_LIBRARIES = ("yaml", "jsonschema")
_SHOWN_PROBLEMS = 8
_NOBODY = 65534
_TRIAL = "import sys; sys.path.append(sys.argv[1]); import hpc_hook.config, jsonschema, yaml"


def on_node(tree: Tree) -> tuple[str, str]:
    """Our interpreter and start.py, as the node sees them even if we run from inside its image."""
    return _inside(tree, sys.executable), _inside(tree, START)


def _inside(tree: Tree, path: str) -> str:
    # The last name may be a venv's link, which is how Python finds that venv.
    folder, name = os.path.split(os.path.abspath(path))
    real = os.path.realpath(folder)
    if not tree.is_live and real.startswith(f"{tree.root}/"):
        folder = real.removeprefix(tree.root)
    return os.path.join(folder, name)


def compile_package() -> None:
    """Users cannot write the bytecode, and without it each of their starts compiles the hook."""
    if not os.access(PACKAGE, os.W_OK):
        return
    compileall.compile_dir(PACKAGE, quiet=2)
    # What root's own imports have compiled, this very command's too, has root's umask.
    for folder in Path(PACKAGE).rglob("__pycache__"):
        for path in (folder, *folder.iterdir()):
            if not path.is_symlink():
                path.chmod(0o755 if path.is_dir() else 0o644)


def check_access(tree: Tree, written: list[str]) -> None:
    """`written` are the files of ours that users will have to reach."""
    python, start = on_node(tree)
    paths = [os.path.dirname(path) for path in (INSTALLED_GUARD, *written)]
    paths += _contents(tree, os.path.dirname(start))
    if tree.is_live:
        paths += [os.path.dirname(os.__file__), os.__file__, *_libraries()]
        paths += [os.path.join(sys.prefix, "pyvenv.cfg"), os.path.dirname(PACKAGE)]
    found = access.problems(tree, paths, [python])
    if tree.is_live and not found:
        found = _trial_run(python)
    found = at_most(_SHOWN_PROBLEMS, found)
    if found:
        advice = "or install hpc-hook as root with umask 022, in a place such as /opt/hpc-hook"
        raise InputError("\n".join([*found, advice]))


def _trial_run(python: str) -> list[str]:
    """Modes do not show an ACL, a noexec mount, or a Python that needs `module load`."""
    user: dict[str, Any] = {}
    if os.geteuid() == 0 and _has_other_users():
        user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
    argv = [python, "-IB", "-c", _TRIAL, os.path.dirname(PACKAGE)]
    try:
        trial = subprocess.run(argv, env={}, cwd="/", capture_output=True, timeout=60, **user)
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = str(error)
    else:
        if trial.returncode == 0:
            return []
        reason = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return [f"an ordinary user with an empty environment cannot run {python} on the hook: {reason}"]


def _has_other_users() -> bool:
    """An image may be built in a user namespace that has only root."""
    ranges = (line.split() for line in (read_optional("/proc/self/uid_map") or "").splitlines())
    return any(int(first) <= _NOBODY < int(first) + int(count) for first, _, count in ranges)


def _contents(tree: Tree, package: str) -> Iterator[str]:
    top = tree.locate(package)
    for folder, _, names in os.walk(top):
        inside = package + folder.removeprefix(top)
        yield inside
        yield from (f"{inside}/{name}" for name in names)


def _libraries() -> Iterator[str]:
    for name in _LIBRARIES:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin:
            yield from (os.path.dirname(spec.origin), spec.origin)
