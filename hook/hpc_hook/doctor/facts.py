"""What the container engines would really run for this user, whatever `install` once wrote."""

from __future__ import annotations

import os
from typing import Any

from hpc_hook import config
from hpc_hook.base.errors import InputError
from hpc_hook.doctor import other_hooks, wiring
from hpc_hook.doctor.cdi_readers import newest_versions
from hpc_hook.host import Host, fact


@fact("installation.engines", absent={})
def engines(host: Host) -> dict[str, dict[str, Any]]:
    """For each engine: `state` (active, inactive, unused or unknown), `detail`, `installed`."""
    return wiring.of_engines()


@fact("installation.access_problems", absent=[])
def access_problems(host: Host) -> list[str]:
    return wiring.access_problems()


@fact("installation.other_injectors", absent={})
def other_injectors(host: Host) -> dict[str, list[str]]:
    """By engine, NVIDIA's hooks where the hook is not the one injector."""
    active = [name for name, engine in engines(host).items() if engine["state"] == "active"]
    return other_hooks.injectors(list(engines(host)), active)


@fact("installation.precreate_files", absent=[])
def precreate_files(host: Host) -> list[str]:
    return other_hooks.precreate_files()


@fact("installation.stale_drop_ins", absent={})
def stale_drop_ins(host: Host) -> dict[str, list[str]]:
    """By engine, a line for each folder that the hook's drop-in wrongly hides or keeps."""
    return other_hooks.out_of_step(list(engines(host)))


@fact("installation.cdi_readers", absent={})
def cdi_readers(host: Host) -> dict[str, str]:
    """For each engine that resolves CDI names itself, the newest version that it can read."""
    return newest_versions()


@fact("installation.settings", absent={})
def settings(host: Host) -> dict[str, Any]:
    """The site's config: its `fault`, or its `rules`, `dry_run` and `unknown` keys."""
    disabled = os.path.exists(config.DISABLED)
    try:
        site = config.load_config()
    except (InputError, OSError) as error:
        return {"disabled": disabled, "fault": str(error)}
    values = {"rules": site.rules, "dry_run": site.dry_run, "unknown": site.unknown}
    # Only where there are any, so that such a node equals one of an earlier release.
    profiles = {"profiles": site.profiles} if site.profiles else {}
    return {"disabled": disabled, **values, **profiles}
