"""The site's config files, as `install` checks them before any job meets them."""

from __future__ import annotations

from typing import Any

from hpc_hook.base.errors import InputError
from hpc_hook.config import FOLDER
from hpc_hook.config.reader import read_sources
from hpc_hook.findings import describe
from hpc_hook.host import Host, toolkit
from hpc_hook.install.context import Context
from hpc_hook.install.tree import Tree
from hpc_hook.rules.gpu.toolkit_faults import config_faults


def read(tree: Tree) -> tuple[dict[str, Any], list[str]]:
    """The merged values, and a message for each unknown key."""
    drop_ins = [path for path in tree.files_in(f"{FOLDER}/config.d", ".yaml") if "/." not in path]
    files = {path: tree.read(path) for path in (f"{FOLDER}/config.yaml", *drop_ins)}
    return read_sources([(path, file.data) for path, file in files.items() if file])


def check_toolkit(context: Context) -> None:
    """Name what the hook would refuse in NVIDIA's config.toml, which enroot does not read."""
    if not set(context.record.engines) - {"enroot"}:
        return
    host = Host()
    if not context.tree.is_live:
        file = context.tree.read(toolkit.CONFIG)
        host = Host({"toolkit.config": toolkit.parse_config(file.data) if file else {}})
    for finding in config_faults(host):
        context.note(describe(finding))


def check(context: Context, is_upgrade: bool) -> None:
    """Refuse a key that starts would ignore: it may be meant to keep the hook from something.

    An upgrade goes on, as one config may serve two releases. So does an install beside a broken
    config, under which the hook does nothing.
    """
    try:
        _, unknown = read(context.tree)
    except InputError as error:
        context.note("Containers start without the hook until this is corrected:", str(error))
        return
    if unknown and not is_upgrade:
        raise InputError("\n".join([*unknown, "correct or remove that; nothing was changed"]))
    if unknown:
        context.note("Starts ignore these settings, with a warning:", *unknown)
