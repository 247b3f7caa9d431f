"""containerd, and so Kubernetes: the lines for its configuration, which only the site can merge.

Before containerd 2, a file in `imports` replaces a plugin's whole section, so a drop-in would
discard the site's settings for Kubernetes.
"""

from __future__ import annotations

import re

from hpc_hook.base.errors import InputError
from hpc_hook.install import containerd_conf as conf
from hpc_hook.install.asking import NoAnswer
from hpc_hook.install.context import Context, State
from hpc_hook.install.libexec import RUNC_WRAPPER
from hpc_hook.install.toml_files import Table
from hpc_hook.install.tree import Tree

HANDLER = "hpc-hook"
_RESTART = "systemctl restart containerd"
_RUNC_SHIM = '  runtime_type = "io.containerd.runc.v2"'


def found(tree: Tree) -> bool:
    """Tell whether the tree has containerd."""
    return bool(tree.program("containerd"))


def install(context: Context, earlier: State) -> State:
    """Stage what containerd needs, and return its part of the record."""
    if not earlier or "containerd" in context.named:
        try:
            _advise(context)
        except InputError as error:
            # No file of containerd's is changed, so a broken one need not stop the other engines.
            context.note(
                f"containerd: {error}. Correct it, then run `hpc-hook install containerd`."
            )
    return {"files": []}


def uninstall(context: Context, state: State) -> None:
    """Undo for containerd what removing its recorded files does not."""
    try:
        paths = list(conf.files(context.tree))
    except InputError:
        paths = [conf.CONFIG]
    for path in naming_wrapper(context.tree, paths):
        context.note(
            f"containerd: {path} still names {RUNC_WRAPPER}. Once no pod uses that runtime,"
            f" remove its two tables and run `{_RESTART}`."
        )


def naming_wrapper(tree: Tree, paths: list[str]) -> list[str]:
    """List those of these files that name the wrapper outside a comment."""
    return [p for p in paths if re.search(rf"^[^#\n]*{RUNC_WRAPPER}", tree.text(p) or "", re.M)]


def _advise(context: Context) -> None:
    files = conf.files(context.tree)
    try:
        dump = conf.dumped(context.tree)
    except NoAnswer:
        dump = {}
    views = [dump] if dump else list(files.values())
    if any(
        conf.option(v, n, "BinaryName") == RUNC_WRAPPER for v in views for n in conf.runtimes(v)
    ):
        return
    # Lines in an earlier file would be discarded with the rest of its section.
    path = next((p for p in reversed(files) if conf.cri(files[p])), conf.CONFIG)
    version = _version_for(context, path, files[path], conf.version_of(dump))
    context.note(
        f"containerd: for Kubernetes, add these lines to {path} and run `{_RESTART}`:",
        *[f"version = {version}"] * (not files[path]),
        *_runtime_lines(version, files[path], views),
    )
    if any(map(conf.is_cri_disabled, views)):
        context.note("containerd: Kubernetes also needs the CRI plugin out of disabled_plugins.")
    context.note("containerd: `ctr` needs no setting:", f"ctr run --runc-binary {RUNC_WRAPPER}")


def _version_for(context: Context, path: str, file: Table, newest: int) -> int:
    """The form of the lines. `newest` is the version that this containerd writes itself."""
    if not file:
        return max(newest, 2)
    version = conf.version_of(file)
    if version == 1 and newest > 2:
        context.note(
            f"containerd: {path} has version 1, in which this containerd ignores runtimes."
            " First replace it with what this prints, and put back the site's runtimes:",
            "containerd config migrate",
        )
        return newest
    if version == newest == 1:
        context.note(f"containerd: {path} has version 1, whose runtimes containerd 2 ignores.")
    return version


def _runtime_lines(version: int, file: Table, views: list[Table]) -> list[str]:
    plugin = conf.plugin_of(version)
    table = "plugins.{}.containerd.runtimes".format(plugin if version == 1 else f'"{plugin}"')
    default = next(filter(None, map(conf.default_runtime, reversed(views))), "runc")
    # Before containerd 2, the first runtime in a file takes the place of the built-in one.
    is_lost = version < 3 and default == "runc" and default not in conf.runtimes(file)
    return [
        *[f"[{table}.runc]", _RUNC_SHIM] * is_lost,
        f"[{table}.{HANDLER}]",
        _RUNC_SHIM,
        f"[{table}.{HANDLER}.options]",
        f'  BinaryName = "{RUNC_WRAPPER}"',
        f"  SystemdCgroup = {'true' if _uses_systemd(views, default) else 'false'}",
    ]


def _uses_systemd(views: list[Table], default: str) -> bool:
    """The runtime's cgroup driver has to be the kubelet's, which the site's own runtime shows."""
    chosen = (conf.option(view, default, "SystemdCgroup") for view in reversed(views))
    return next((value for value in chosen if value is not None), False) is True
