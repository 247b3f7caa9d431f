"""Other people's hooks that get in the way."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hpc_hook.base.errors import InputError
from hpc_hook.doctor import podman_folders, wiring
from hpc_hook.engines.enroot_stock import obeys
from hpc_hook.install import crio, podman
from hpc_hook.install.hook_folders import ADMIN_FOLDER, HOOK_NAME, VENDOR_FOLDER, hook_files
from hpc_hook.install.tree import Tree
from hpc_hook.job.nvidia_hooks import STOCK_HOOKS


def _field(tree: Tree, path: str, *keys: str) -> Any:
    try:
        value = json.loads(tree.text(path) or "")
        for key in keys:
            value = value[key]
    except (OSError, InputError, ValueError, LookupError, TypeError):
        return None
    return value


def _in_folders(tree: Tree, folders: list[str]) -> list[str]:
    programs = {p: _field(tree, p, "hook", "path") for p in hook_files(tree, folders).values()}
    return [path for path, program in programs.items() if str(program).endswith(STOCK_HOOKS)]


def _of_enroot(tree: Tree) -> list[str]:
    own = os.environ.get("ENROOT_CONFIG_PATH") or f"{wiring.config_home()}/enroot"
    folders = (wiring.enroot_folder(tree), f"{own}/hooks.d")
    hooks = [p for folder in folders for p in tree.files_in(folder, ".sh") if os.access(p, os.X_OK)]
    named = [path for path in hooks if "nvidia" in os.path.basename(path)]
    texts = {path: tree.text(path) or "" for path in named}
    return [p for p, text in texts.items() if "nvidia-container-cli" in text and not obeys(text)]


def _stock_hooks(name: str, tree: Tree) -> list[str]:
    try:
        if name == "podman":
            return _in_folders(tree, podman_folders.View(tree).folders)
        return _in_folders(tree, crio.hooks_dir(tree)) if name == "cri-o" else _of_enroot(tree)
    except (OSError, InputError):
        return []  # The engine's own check says that its files cannot be read.


def injectors(engines: list[str], active: list[str]) -> dict[str, list[str]]:
    """Where the hook is not active, NVIDIA's is the one injector unless it runs twice."""
    tree = Tree()
    # Under podman the hook takes NVIDIA's out of the spec.
    concerned = {"podman", "cri-o", "enroot"}.intersection(engines) - ({"podman"} & set(active))
    found = {name: _stock_hooks(name, tree) for name in sorted(concerned)}
    return {name: hooks for name, hooks in found.items() if len(hooks) + (name in active) > 1}


def precreate_files() -> list[str]:
    tree, paths = Tree(), set()
    try:
        paths |= {p for f in (VENDOR_FOLDER, ADMIN_FOLDER) for p in tree.files_in(f, ".json")}
        paths |= set(hook_files(tree, crio.hooks_dir(tree)).values())
    except (OSError, InputError):
        pass  # As above.
    if not crio.found(tree):
        paths = {path for path in paths if os.path.basename(path) != HOOK_NAME}
    return sorted(path for path in paths if "precreate" in str(_field(tree, path, "stages")))


def out_of_step(engines: list[str]) -> dict[str, list[str]]:
    """How the hook's drop-ins, which repeat the site's lists of folders, differ from them now."""
    tree, lines = Tree(), {}
    with suppress(OSError, InputError):  # As above.
        if "podman" in engines and tree.exists(podman.DROP_IN):
            view = podman_folders.View(tree)
            repeats = view.source == podman.DROP_IN
            lines["podman"] = [*_differences(podman.DROP_IN, view.folders, view.wanted(), repeats)]
    with suppress(OSError, InputError):
        if "cri-o" in engines and tree.exists(crio.DROP_IN):
            wanted = crio.hooks_dir(tree, with_drop_in=False)
            lines["cri-o"] = [*_differences(crio.DROP_IN, crio.hooks_dir(tree), wanted, True)]
    return {engine: found for engine, found in lines.items() if found}


def _differences(drop_in: str, read: list[str], wanted: list[str], repeats: bool) -> Iterator[str]:
    yield from (f"{drop_in} hides {folder}" for folder in wanted if folder not in read)
    if repeats and wanted:
        left = [f for f in read if f not in (*wanted, ADMIN_FOLDER, podman.PRIVATE_FOLDER)]
        yield from (f"{drop_in} still lists {folder}" for folder in left)
