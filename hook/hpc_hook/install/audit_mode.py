"""`install --audit`: a config drop-in that turns `dry_run` on."""

from __future__ import annotations

from collections.abc import Sequence

from hpc_hook.base.errors import InputError
from hpc_hook.config import FOLDER
from hpc_hook.install import site_config
from hpc_hook.install.context import Context

# The last drop-in wins, and letters sort after digits.
DROP_IN = f"{FOLDER}/config.d/zz-audit.yaml"
_TEXT = "# Written by `hpc-hook install --audit`. `hpc-hook install` removes it.\ndry_run: true\n"


def start(context: Context) -> None:
    context.tree.write(DROP_IN, _TEXT)
    if _effective_dry_run(context) is False:
        raise InputError(f"a file after {DROP_IN} sets dry_run to false; remove that key")
    context.note(
        "Audit mode is on for every engine: starts are planned and reported, not changed."
        " See `hpc-hook report --summary`. `hpc-hook install` with no engine ends it."
    )


def end(context: Context) -> None:
    if context.tree.read(DROP_IN):
        context.tree.remove(DROP_IN)
        context.note("Audit mode is off for every engine.")
    if _effective_dry_run(context):
        context.note(f"The site's own files in {FOLDER} set dry_run, so no start is changed.")


def goes_on(context: Context, engines: Sequence[str]) -> bool:
    """Whether an audit outlasts this install, because it has an engine that was not asked for."""
    left_out = [name for name in context.record.engines if name not in engines]
    return bool(context.named and left_out and context.tree.exists(DROP_IN))


def _effective_dry_run(context: Context) -> bool | None:
    """None if the config is broken."""
    try:
        return bool(site_config.read(context.tree)[0].get("dry_run"))
    except InputError:
        return None
