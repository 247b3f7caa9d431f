"""containerd's settings: its files with their `imports`, and what it says that it makes of them."""

from __future__ import annotations

import fnmatch
import os
from typing import Any

from hpc_hook.base.toml import parse
from hpc_hook.install.asking import ask
from hpc_hook.install.toml_files import Table, read_table, table_at
from hpc_hook.install.tree import Tree

CONFIG = "/etc/containerd/config.toml"
# The plugin that holds Kubernetes' runtimes, by the version of the file.
PLUGINS = {1: "cri", 2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
# containerd 2.2 and later imports these, unless the file has a list of its own.
_DEFAULT_IMPORTS = ["/etc/containerd/conf.d/*.toml"]


def files(tree: Tree) -> dict[str, Table]:
    """By path, in the order in which containerd reads them."""
    found: dict[str, Table] = {}
    pending = [CONFIG]
    while pending:
        path = pending.pop(0)
        if path not in found:
            found[path] = read_table(tree, path)
            is_recent = path == CONFIG and version_of(found[path]) > 2
            patterns = found[path].get("imports", _DEFAULT_IMPORTS if is_recent else [])
            for pattern in patterns if isinstance(patterns, list) else ():
                pending += _matches(tree, os.path.join(os.path.dirname(path), str(pattern)))
    return found


def _matches(tree: Tree, pattern: str) -> list[str]:
    folder, name = os.path.split(os.path.normpath(pattern))
    return [p for p in tree.files_in(folder) if fnmatch.fnmatchcase(os.path.basename(p), name)]


def dumped(tree: Tree) -> Table:
    """All settings as containerd would start with them. Raises NoAnswer."""
    return parse(ask(tree, "containerd", "config", "dump"), "`containerd config dump`")


def version_of(settings: Table) -> int:
    """Give the version of a config, which is 1 if it names none."""
    version = settings.get("version")
    return version if isinstance(version, int) and version > 0 else 1


def plugin_of(version: int) -> str:
    """Name the CRI plugin in this version of the config."""
    return PLUGINS[min(version, max(PLUGINS))]


def cri(settings: Table) -> Table:
    """The plugin's section. What a file has under another version's name does not count."""
    return table_at(settings, "plugins", plugin_of(version_of(settings)))


def runtimes(settings: Table) -> Table:
    """Give the CRI plugin's runtimes by name."""
    return table_at(cri(settings), "containerd", "runtimes")


def default_runtime(settings: Table) -> str | None:
    """Name the runtime of a pod that chooses none."""
    name = table_at(cri(settings), "containerd").get("default_runtime_name")
    return str(name) if name else None


def option(settings: Table, runtime: str, name: str) -> Any:
    """Give one of a runtime's options."""
    return table_at(runtimes(settings), runtime, "options").get(name)


def is_cri_disabled(settings: Table) -> bool:
    """Tell whether the site has turned the CRI plugin off."""
    return any(name in settings.get("disabled_plugins", ()) for name in PLUGINS.values())
