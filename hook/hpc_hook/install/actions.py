"""Stage an install or an uninstall of some engines. Nothing here changes a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpc_hook import VERSION
from hpc_hook.base.errors import InputError
from hpc_hook.config import DISABLED
from hpc_hook.install import (
    ENGINES,
    LIBEXEC,
    audit_mode,
    containerd,
    crio,
    docker,
    enroot,
    interpreter,
    libexec,
    podman,
    podman_hpc,
    record,
    slurm,
    withdrawal,
)
from hpc_hook.install.context import Context
from hpc_hook.install.tree import Tree

_MODULES: dict[str, Any] = dict(
    zip(ENGINES, (podman, podman_hpc, crio, docker, containerd, slurm, enroot))
)


def found_engines(tree: Tree) -> list[str]:
    """List the engines that the node or the image has."""
    return [engine for engine in ENGINES if _MODULES[engine].found(tree)]


def install(context: Context, engines: Sequence[str], audit: bool) -> None:
    """Engines that were installed earlier are brought up to date as well."""
    tree, installed = context.tree, context.record
    _check_known(installed)
    installed.release = VERSION
    installed.python, installed.start = interpreter.on_node(tree)
    installed.retired = sorted(set(installed.retired) - libexec.wrappers_of(engines))
    # Staged first, so that even a power cut leaves no change that the record does not know.
    record.write(tree, installed)
    libexec.write(context)
    if audit:
        audit_mode.start(context)
    for engine in (name for name in ENGINES if name in engines or name in installed.engines):
        _install_engine(context, engine)
    if audit:
        audit_mode.note_unseen(context, found_engines(tree))
    else:
        audit_mode.end(context)
    if tree.exists(DISABLED):
        context.note(f"The hook does nothing while {DISABLED} exists.")
    installed.audit = audit
    installed.folders = sorted({*installed.folders, *tree.missing_folders()})
    record.write(tree, installed)


def _check_known(installed: record.Record) -> None:
    if unknown := sorted(set(installed.engines) - set(ENGINES)):
        raise InputError(f"release {installed.release} installed {unknown[0]}; uninstall it there")


def _install_engine(context: Context, engine: str) -> None:
    earlier = context.record.engines.get(engine, {})
    if not earlier and not _MODULES[engine].found(context.tree):
        context.note(f"{engine}: not found here. The hook's files are ready for when it is.")
    context.record.engines[engine] = _MODULES[engine].install(context, earlier)
    _remove_unused(context, earlier.get("files", ()))


def _remove_unused(context: Context, paths: Sequence[str]) -> None:
    """Remove those files that no installed engine lists. Two engines may share one."""
    used = {path for state in context.record.engines.values() for path in state["files"]}
    for path in paths:
        if path not in used:
            context.tree.remove(path)


def tidy_up(context: Context) -> None:
    """Stage the removal of what an earlier uninstall had to leave for running containers."""
    withdrawal.stage_leftovers(context.tree)
    if "docker" not in context.record.engines:
        docker.drop_unused_runtime(context)


def uninstall(context: Context, engines: Sequence[str]) -> None:
    """Stage the removal of these engines, and with the last one that of the record."""
    tree, installed = context.tree, context.record
    _check_known(installed)
    for engine in engines:
        state = installed.engines.pop(engine)
        _MODULES[engine].uninstall(context, state)
        _remove_unused(context, state["files"])
    if installed.engines:
        unused = libexec.wrappers_of(engines) - libexec.wrappers_of(installed.engines)
        for wrapper in sorted(unused):
            libexec.write_wrapper(context, wrapper, active=False)
        installed.retired = sorted({*installed.retired, *unused})
        record.write(tree, installed)
        return
    libexec.retire(context)
    tree.remove(audit_mode.DROP_IN)
    tree.remove(record.PATH)
    context.note(
        f"The scripts in {LIBEXEC} stay, as running containers name them."
        " They now only pass calls through."
    )
