"""`install --audit`: a config drop-in that turns `dry_run` on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hpc_hook.base.errors import InputError
from hpc_hook.config import FOLDER
from hpc_hook.install import LIBEXEC, docker, site_config
from hpc_hook.install.context import Context

# The last drop-in wins, and letters sort after digits.
DROP_IN = f"{FOLDER}/config.d/zz-audit.yaml"
_TEXT = "# Written by `hpc-hook install --audit`. `hpc-hook install` removes it.\ndry_run: true\n"
DOCKER_BY_DEFAULT = "the default runtime"
# What passes the hook by even in an engine that has it.
_BYPASSES = {
    "podman": "podman's starts with a --hooks-dir or a hooks_dir of the user's own",
    "docker": "Docker's starts without `--runtime hpc-hook`",
    "containerd": "containerd's starts with a runtime that does not name the wrapper",
}


def unseen(found: Sequence[str], hooked: Sequence[str], is_dockers_default: bool) -> list[str]:
    """Describe the starts on a node with these engines that leave no report."""
    names = {name: "Slurm's --container" if name == "slurm" else name for name in found}
    lacking = [f"the starts of {names[n]}, which lacks the hook" for n in found if n not in hooked]
    partly = [name for name in hooked if not (name == "docker" and is_dockers_default)]
    return lacking + [_BYPASSES[name] for name in partly if name in _BYPASSES]


def note_unseen(context: Context, found: Sequence[str]) -> None:
    """Tell the admin which starts the audit will not see."""
    state = context.record.engines
    oci_conf = state.get("slurm", {}).get("oci_conf")
    has_wrapper = oci_conf and LIBEXEC in (context.tree.text(oci_conf) or "")
    hooked = [name for name in state if name != "slurm" or has_wrapper]
    settings = docker.read_settings(context.tree) if "docker" in hooked else {}
    lines = unseen(found, hooked, settings.get("default-runtime") == docker.RUNTIME)
    context.note("The audit cannot see:", *lines, "containers with no GPU and no Slurm step")


def exceptions(settings: dict[str, Any]) -> str:
    """Give the end of a sentence about the audit, which names the profiles that leave it."""
    profiles = settings.get("profiles", {})
    live = [name for name, profile in profiles.items() if profile.get("dry_run") is False]
    return f", except under the profile {' or '.join(live)}" if live else ""


def start(context: Context) -> None:
    """Stage the drop-in."""
    context.tree.write(DROP_IN, _TEXT)
    settings = _staged_settings(context)
    if settings.get("dry_run") is False:
        raise InputError(f"a file after {DROP_IN} sets dry_run to false; remove that key")
    context.note(
        "Audit mode is on for every engine: starts are planned and reported, not changed"
        f"{exceptions(settings)}. See `hpc-hook report --summary`."
        " `hpc-hook install` with no engine ends it."
    )


def end(context: Context) -> None:
    """Stage the drop-in's removal."""
    if context.tree.read(DROP_IN):
        context.tree.remove(DROP_IN)
        context.note("Audit mode is off for every engine.")
    settings = _staged_settings(context)
    if settings.get("dry_run"):
        effect = f"no start is changed{exceptions(settings)}"
        context.note(f"The site's own files in {FOLDER} set dry_run, so {effect}.")


def goes_on(context: Context, engines: Sequence[str]) -> bool:
    """Whether an audit outlasts this install, because it has an engine that was not asked for."""
    left_out = [name for name in context.record.engines if name not in engines]
    return bool(context.named and left_out and context.tree.exists(DROP_IN))


def _staged_settings(context: Context) -> dict[str, Any]:
    """Give the config as it will be after this install, or nothing if it is broken."""
    try:
        return site_config.read(context.tree)[0]
    except InputError:
        return {}
