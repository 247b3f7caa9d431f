"""podman-hpc: podman's hook, in the one folder that this wrapper passes as `--hooks-dir`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from hpc_hook.base.documents import read_yaml
from hpc_hook.base.errors import InputError
from hpc_hook.install import crio
from hpc_hook.install.context import Context, State
from hpc_hook.install.hook_folders import ADMIN_FOLDER, HOOK_NAME
from hpc_hook.install.tree import Tree

CONFIG = "/etc/podman_hpc/podman_hpc.yaml"


def found(tree: Tree) -> bool:
    """Tell whether the tree has podman-hpc."""
    return bool(tree.program("podman-hpc"))


def hooks_folder(tree: Tree, env: Mapping[str, str]) -> str | None:
    """Find the folder that podman-hpc passes. With None, podman's own settings hold.

    `podman-hpc infohpc` would tell too, but it writes files, and cannot run in an image.
    """
    path = env.get("PODMANHPC_CONFIG_FILE", CONFIG)
    settings = _read_settings(tree, path)

    def setting(name: str, default: object) -> object:
        return env.get(f"PODMANHPC_{name.upper()}", settings.get(name, default))

    if setting("use_default_args", True) is not True:
        return None
    folder = setting("hooks_dir", f"{_prefix(tree)}/share/containers/oci/hooks.d")
    if not isinstance(folder, str) or not os.path.isabs(folder):
        raise InputError(f"{tree.root}{path}: hooks_dir must be the absolute path of one folder")
    return os.path.normpath(folder)


def _read_settings(tree: Tree, path: str) -> dict[str, Any]:
    file = tree.read(path)
    settings = (read_yaml(file.data, tree.root + path).value if file else None) or {}
    if not isinstance(settings, dict):
        raise InputError(f"{tree.root}{path}: must be a mapping of settings")
    return settings


def _prefix(tree: Tree) -> str:
    """The `sys.prefix` of the interpreter in its first line."""
    program = tree.program("podman-hpc")
    named = re.match(r"#!\s*(/\S+)/bin/python", (program and tree.text(program)) or "")
    return named[1] if named else "/usr"


def install(context: Context, earlier: State) -> State:
    """Stage what podman-hpc needs, and return its part of the record."""
    tree = context.tree
    folder = hooks_folder(tree, {})
    if folder is None:
        context.note(
            f"podman-hpc: {CONFIG} turns use_default_args off, so podman's own settings hold:",
            "hpc-hook install podman",
        )
        return {"files": []}
    if crio.is_present(context) and folder in (ADMIN_FOLDER, *crio.hooks_dir(tree)):
        raise InputError(
            f"podman-hpc's hooks are in {folder}, where the hook's file would stop CRI-O\n"
            f"copy that folder, and name the copy as hooks_dir in {CONFIG}"
        )
    hook = f"{folder}/{HOOK_NAME}"
    tree.write(hook, context.render("precreate.json"))
    if hook not in earlier.get("files", ()):
        context.note(
            f"podman-hpc: new containers use the hook, as does a podman that reads {folder}."
        )
    return {"files": [hook]}


def uninstall(context: Context, state: State) -> None:
    """Undo for podman-hpc what removing its recorded files does not."""
    if "podman" in context.record.engines:
        context.note("podman-hpc: it still runs the hook if it reads podman's folder of hooks.")
    else:
        context.note("podman-hpc: new containers start without the hook.")
