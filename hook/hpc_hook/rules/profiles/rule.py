"""Plan what the profiles add. The user's own mounts and values stay."""

from __future__ import annotations

from hpc_hook.config.profiles import USER, user_of
from hpc_hook.plan import Container, Host, Settings, Steps
from hpc_hook.rules.profiles import devices, mounts, variables


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    """Plan the mounts, the device files and the variables of all profiles that apply."""
    profiles = settings.profiles
    # The name may have to come from a directory server, so it is asked for only if it is used.
    user = user_of(container, host) if USER in repr(profiles) else None
    yield from mounts.plan(container, host, profiles, user)
    yield from devices.plan(container, host, profiles)
    yield from variables.plan(container, profiles, user)
