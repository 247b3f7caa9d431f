"""Plan the profiles' device files."""

from __future__ import annotations

from hpc_hook.base.hints import Iterator
from hpc_hook.config.profiles import Profiles
from hpc_hook.edits import AddDevice
from hpc_hook.host import paths
from hpc_hook.plan import Container, Host, Steps
from hpc_hook.rules.profiles.causes import PROFILE_SOURCE_MISSING


def plan(container: Container, host: Host, profiles: Profiles) -> Steps:
    """Add each device file that a pattern matches, unless the container has that path."""
    present = set(container.devices)
    for name, profile in profiles.items():
        for pattern in profile.get("devices", ()):
            found = dict(_matches(host, pattern))
            if not found:
                evidence = f"profile {name}: no device file matches {pattern}"
                yield PROFILE_SOURCE_MISSING.finding("warning", evidence)
            for path, entry in found.items():
                if path not in present and container.host_path(path) is None:
                    present.add(path)
                    yield _edit(container, path, entry, f"profile {name}")


def _matches(host: Host, pattern: str) -> Iterator[tuple[str, paths.Entry]]:
    """A folder stands for the device files in it."""
    start, star, end = pattern.partition("*")
    for path in paths.starting_with(host, start) if star else [pattern]:
        entry = paths.entry(host, path) if path[len(start) :].endswith(end) else None
        if entry and entry["kind"] in ("char", "block"):
            yield path, entry
        elif entry and entry["kind"] == "folder" and not star:
            yield from _matches(host, f"{path}/*")


def _edit(container: Container, path: str, entry: paths.Entry, reason: str) -> AddDevice:
    # In a user namespace the node's own file is bound, and its owner may have no id there.
    uid, gid = (0, 0) if container.in_user_namespace else (entry["uid"], entry["gid"])
    numbers = {"type": entry["kind"][0], "major": entry["major"], "minor": entry["minor"]}
    device = {"path": path, **numbers, "fileMode": entry["mode"], "uid": uid, "gid": gid}
    return AddDevice(device, "" if container.caller.rootless else "rwm", reason)
