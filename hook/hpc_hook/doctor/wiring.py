"""Follow each engine's own configuration to the program that it would run for this user."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hpc_hook.base.errors import InputError
from hpc_hook.config import FOLDER
from hpc_hook.doctor import dockerd, podman_folders
from hpc_hook.host import Host, slurmd
from hpc_hook.install import (
    INSTALLED_GUARD,
    LIBEXEC,
    access,
    audit_mode,
    containerd,
    containerd_conf,
    crio,
    docker,
    enroot,
    hook_folders,
    podman_hpc,
    record,
)
from hpc_hook.install.actions import found_engines
from hpc_hook.install.asking import Failed, NoAnswer
from hpc_hook.install.tree import Tree

# Of the lines in oci.conf, only these two start a container.
_SLURM_START = re.compile(rf"^\s*(?i:RunTime(?:Run|Create))[^#\n]*?({LIBEXEC}/hpc-hook-\w+)", re.M)


class Inactive(Exception):
    state = "inactive"

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


class Unused(Inactive):
    """For containerd and Slurm, `install` only prints the lines that a site may want."""

    state = "unused"


@dataclass
class Route:
    detail: str
    file: str  # What the engine reads or runs.
    guard: str
    python: str
    start: str


def config_home() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")


def enroot_folder(tree: Tree) -> str:
    own = os.environ.get("ENROOT_SYSCONF_PATH")
    return f"{own}/hooks.d" if own else enroot.hooks_folder(tree)


def _by_hook_file(tree: Tree, folders: list[str], stage: str) -> Route:
    path = hook_folders.hook_files(tree, folders).get(hook_folders.HOOK_NAME)
    if path is None:
        raise Inactive(f"no {hook_folders.HOOK_NAME} in {', '.join(folders) or 'any folder'}")
    try:
        document = json.loads(tree.text(path) or "")
        guard, (_, python, start, mode) = document["hook"]["path"], document["hook"]["args"]
        if mode == stage and stage in document["stages"] and document["when"]["always"]:
            return Route(path, path, str(guard), str(python), str(start))
    except (ValueError, LookupError, TypeError):
        raise Inactive(f"{path} is damaged") from None
    raise Inactive(f"{path} does not always run the stage {stage}")


def _by_script(tree: Tree, path: str, detail: str) -> Route:
    if not os.access(path, os.X_OK):
        raise Inactive(f"{path} is missing or not executable")
    text = tree.text(path) or ""
    guard = re.search(r"^guard=(/\S+)", text, re.M)
    call = re.search(r'(?:exec "\$guard"|set --) (.+) (?:runtime|enroot) ', text)
    words = shlex.split(call[1]) if call else []
    if not guard or len(words) != 2:
        raise Inactive(f"{path} does not call the hook")
    return Route(detail, path, guard[1], *words)


def _podman(tree: Tree) -> Route:
    view = podman_folders.View(tree)
    if view.cannot_start():
        remedy = "(admin) run `hpc-hook install --refresh`"
        raise Inactive("this podman is too old for the hook's drop-in, and cannot start", remedy)
    # Root's own containers may be fine while the site's settings cost all users the hook.
    for whose, folders, source in view.lists():
        try:
            route = _by_hook_file(tree, folders, "precreate")
        except Inactive:
            if not view.is_replaced_by(source):
                raise
            remedy = f"({whose}) add {view.installed_in} to the end of hooks_dir in {source}"
            listed = ", ".join(folders) or "none"
            raise Inactive(f"{source} sets the folders of hooks to {listed}", remedy) from None
    for path in view.rootless_files_to_mend():
        route.detail += f"; hooks_dir in {path} lacks that folder, which podman 5.7 may need there"
    return route


def _podman_hpc(tree: Tree) -> Route:
    folder = podman_hpc.hooks_folder(tree, os.environ)
    return _by_hook_file(tree, [folder], "precreate") if folder else _podman(tree)


def _docker(tree: Tree) -> Route:
    settings = docker.read_settings(tree)
    entry = settings.get("runtimes", {}).get(docker.RUNTIME)
    if not isinstance(entry, dict):
        raise Inactive(f"{docker.DAEMON_JSON} has no runtime {docker.RUNTIME}")
    if dockerd.lacks_runtime(docker.RUNTIME):
        reason = f"the running daemon does not know the runtime {docker.RUNTIME}"
        raise Inactive(reason, "(admin) run `systemctl reload docker`")
    is_default = settings.get("default-runtime") == docker.RUNTIME
    detail = audit_mode.DOCKER_BY_DEFAULT if is_default else f"with --runtime {docker.RUNTIME}"
    return _by_script(tree, str(entry.get("path")), detail)


def _containerd(tree: Tree) -> Route:
    written = containerd.naming_wrapper(tree, list(containerd_conf.files(tree)))
    try:
        settings = containerd_conf.dumped(tree)
    except Failed as error:
        if not written:
            raise
        raise Inactive(
            str(error), f"(admin) correct {written[0]}, or containerd will not start"
        ) from None
    is_on = not containerd_conf.is_cri_disabled(settings)
    for name in containerd_conf.runtimes(settings) if is_on else ():
        program = str(containerd_conf.option(settings, name, "BinaryName"))
        if program.startswith(f"{LIBEXEC}/"):
            if containerd_conf.default_runtime(settings) not in containerd_conf.runtimes(settings):
                remedy = "(admin) give the default runtime a table beside the hook's"
                raise Inactive("the default runtime has no table, so no pod starts", remedy)
            return _by_script(tree, program, f"the runtime {name} runs {program}")
    if not written:
        raise Unused(f"{containerd_conf.CONFIG} names no wrapper")
    reason = "`containerd config dump` lacks it" if is_on else "the CRI plugin is disabled"
    raise Inactive(f"{written[0]} names the wrapper, but {reason}")


def _slurm(tree: Tree) -> Route:
    folder = os.path.dirname(slurmd.conf_path(Host()) or "/etc/slurm/slurm.conf")
    config = f"{folder}/oci.conf"
    named = _SLURM_START.search(tree.text(config) or "")
    if named is None:
        raise Unused(f"{config} names no wrapper")
    return _by_script(tree, named[1], f"{config} names {named[1]}")


def _enroot(tree: Tree) -> Route:
    path = f"{enroot_folder(tree)}/{enroot.HOOK_NAME}"
    return _by_script(tree, path, path)


_ROUTES: dict[str, Callable[[Tree], Route]] = {
    "podman": _podman,
    "podman-hpc": _podman_hpc,
    "cri-o": lambda tree: _by_hook_file(tree, crio.hooks_dir(tree), "prestart"),
    "docker": _docker,
    "containerd": _containerd,
    "slurm": _slurm,
    "enroot": _enroot,
}


def _state(name: str, tree: Tree) -> dict[str, Any]:
    try:
        route = _ROUTES[name](tree)
        needs = {route.guard: os.R_OK | os.X_OK, route.python: os.X_OK, route.start: os.R_OK}
        if closed := [path for path, mode in needs.items() if not os.access(path, mode)]:
            raise Inactive(f"{route.file} needs {closed[0]}, which is missing or closed")
        if "# hpc-hook was uninstalled." in (tree.text(route.guard) or ""):
            raise Inactive("hpc-hook was uninstalled")
    except Inactive as error:
        return {"state": error.state, "detail": str(error), "remedy": error.remedy}
    except (OSError, InputError, ValueError, NoAnswer) as error:
        return {"state": "unknown", "detail": str(error)}
    return {"state": "active", "detail": route.detail}


def of_engines() -> dict[str, dict[str, Any]]:
    tree = Tree()
    try:
        installed = list((record.read(tree) or record.Record()).engines)
    except (OSError, InputError):
        installed = []  # The engines do not read the record, so they work without it.
    return {n: {**_state(n, tree), "installed": n in installed} for n in found_engines(tree)}


def access_problems() -> list[str]:
    tree, routes = Tree(), []
    for name in found_engines(tree):
        try:
            routes.append(_ROUTES[name](tree))
        except (Inactive, OSError, InputError, ValueError, NoAnswer):
            continue  # The engine's own check tells why.
    if not routes:
        return []
    folders = {FOLDER, *(os.path.dirname(route.start) for route in routes)}
    files = [path for folder in sorted(folders) for path in _contents(folder)]
    programs = sorted({INSTALLED_GUARD, *(p for r in routes for p in (r.guard, r.python))})
    return access.problems(tree, [*(route.file for route in routes), *files], programs)


def _contents(top: str) -> list[str]:
    walk = sorted((folder, sorted(names)) for folder, _, names in os.walk(top))
    return [path for folder, names in walk for path in (folder, *(f"{folder}/{n}" for n in names))]
