"""Plan the profiles' mounts, so that none hides a user's own or stops the start."""

from __future__ import annotations

import os
import stat

from hpc_hook.base.data import dig
from hpc_hook.config.profiles import USER, Profiles
from hpc_hook.edits import AddMount
from hpc_hook.host import paths
from hpc_hook.linux.paths import clean_path, is_within
from hpc_hook.plan import Container, Host, Steps
from hpc_hook.preload.image import missing_mount_point
from hpc_hook.rules.profiles import facts
from hpc_hook.rules.profiles.causes import PROFILE_NOT_APPLIED, PROFILE_SOURCE_MISSING

_EMPTY = ("ro", "nosuid", "nodev", "mode=755", "size=4k")


def plan(container: Container, host: Host, profiles: Profiles, user: str | None) -> Steps:
    """Mount each source, or an empty read-only folder where the source is missing."""
    wanted = {}
    for name, profile in profiles.items():
        for entry in profile.get("mounts", ()):
            source, target, mode = (p.replace(USER, user or USER) for p in entry.split(":"))
            wanted[target] = (f"profile {name}", source, mode)
    if wanted:
        planner = _Planner(container, host)
        for target in sorted(wanted, key=lambda path: path.count("/")):
            yield from planner.steps(target, *wanted[target])


class _Planner:
    def __init__(self, container: Container, host: Host) -> None:
        self.container = container
        self.host = host
        self.image = container.image()
        self.later = container.engine.later_mounts()
        self.planned: list[AddMount] = []

    def steps(self, target: str, reason: str, source: str, mode: str) -> Steps:
        if own := self._own_mount_over(target):
            evidence = f"{reason}: {target} stays as the container's own mount at {own} has it"
            yield PROFILE_NOT_APPLIED.finding("info", evidence)
            return
        is_nameless = USER in source + target
        hangs = not is_nameless and facts.hangs(self.host, source)
        entry = None if is_nameless or hangs else paths.entry(self.host, source)
        if entry:
            # A user namespace refuses a mount that drops one of its source's restrictions.
            flags = facts.mount_flags(self.host, source)
            options = dict.fromkeys(["rbind", "rslave", "ro" if "ro" in flags else mode, *flags])
            mount = AddMount(target, source, "bind", list(options), reason)
        else:
            folder = os.path.dirname(target.partition(USER)[0]) if USER in target else target
            why = f"{reason}: {source} is missing, and nothing must be written in its place"
            mount = AddMount(folder, "tmpfs", "tmpfs", _EMPTY, why)
        obstacle = self._obstacle(mount, is_folder=not entry or entry["kind"] == "folder")
        if USER in target and self._has(mount.destination):
            obstacle = f"the image has its own {mount.destination}"
        outcome = f"not mounted: {obstacle}" if obstacle else "an empty read-only folder"
        evidence = f"{mount.destination} is {outcome}"
        if is_nameless:
            unknown = f"{reason}: {source} needs the user's name, which is unknown"
            yield PROFILE_NOT_APPLIED.finding("warning", unknown, evidence)
        elif not entry:
            fault = "does not answer" if hangs else "is missing, or closed to this user"
            missing = f"{reason}: {source} {fault}"
            yield PROFILE_SOURCE_MISSING.finding("warning", missing, evidence)
        elif obstacle:
            yield PROFILE_NOT_APPLIED.finding("warning", f"{reason}: {evidence}")
        if not obstacle:
            self.planned.append(mount)
            yield mount

    def _has(self, path: str) -> bool:
        return self.image is None or self.image.find(path) is not None

    def _own_mount_over(self, target: str) -> str | None:
        holder = self.container.mount_holding(target)
        if holder and (holder.destination == target or holder.kind != "tmpfs"):
            return holder.destination
        return next((path for path in self.later if is_within(target, path)), None)

    def _obstacle(self, mount: AddMount, is_folder: bool) -> str | None:
        """Say why this mount would stop the start or hide one of the container's."""
        target, container = mount.destination, self.container
        below = [m.destination for m in container.mounts if is_within(m.destination, target)]
        if below and not container.engine.spec_is_first_hand:
            return f"it would hide the mount at {below[0]}"  # That one is made already.
        needed = [*below, *self.later, clean_path(dig(container.spec, "process", "cwd") or "/")]
        for path in needed:
            if is_within(path, target) and not self._has_room(mount, path):
                return f"the container needs {path}, which cannot be made in it"
        outer = next((m for m in reversed(self.planned) if is_within(target, m.destination)), None)
        if outer:
            has_room = self._has_room(outer, target)
            return None if has_room else f"it cannot be made in the mount at {outer.destination}"
        if self.image is None or container.mount_holding(target):
            return None
        return self._obstacle_in_image(target, is_folder)

    def _has_room(self, mount: AddMount, path: str) -> bool:
        if path == mount.destination:
            return True
        if mount.type != "bind":
            # runc and crun make a tmpfs read-only only after the mounts in it.
            return self.container.engine.spec_is_first_hand
        on_node = mount.source + path[len(mount.destination) :]
        if paths.entry(self.host, on_node):
            return True
        return "ro" not in mount.options and facts.can_make(self.host, on_node)

    def _obstacle_in_image(self, target: str, is_folder: bool) -> str | None:
        assert self.image
        path = target
        try:
            while (found := self.image.find(path)) is None:
                if self.image.find(path, follow=False):
                    return f"{path} is a broken link in the image"
                path = os.path.dirname(path)
            if stat.S_ISDIR(found.stat().st_mode) != (is_folder or path != target):
                return f"the image has another kind of file at {path}"
            if path != target and missing_mount_point(self.image, [target]):
                return "the image cannot be written, and has no such path"
        except OSError as error:
            return f"{path} in the image: {error.strerror}"
        return None
