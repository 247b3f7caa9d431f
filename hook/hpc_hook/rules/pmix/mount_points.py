"""Whether a mount point can be made, wherever the image's links lead."""

from __future__ import annotations

import os
import stat

from hpc_hook.job.container import Mount
from hpc_hook.linux.inroot import MAX_LINKS, Root
from hpc_hook.linux.paths import clean_path, is_within
from hpc_hook.plan import Container
from hpc_hook.preload.image import missing_mount_point


def has_room(container: Container, path: str) -> bool:
    """Whether a mount point can be made at this path, and outside the user's volumes."""
    image = container.image()
    if image is None:
        return _is_scratch(container.mount_holding(path))
    try:
        places = [(_spellings(image, mount.destination), mount) for mount in container.mounts]
        holders = [_holder(places, spelling) for spelling in _spellings(image, path)]
        can_be_made = holders[0] or missing_mount_point(image, [path]) is None
    except OSError:
        return False
    return bool(can_be_made) and all(map(_is_scratch, holders))


def _is_scratch(mount: Mount | None) -> bool:
    return mount is None or not (mount.is_bind or "ro" in mount.options)


def _holder(places: list[tuple[list[str], Mount]], path: str) -> Mount | None:
    held = (mount for names, mount in reversed(places) if any(is_within(path, n) for n in names))
    return next(held, None)


def _spellings(image: Root, path: str) -> list[str]:
    """The path, and what it reads as after each link on the way."""
    spellings = [path]
    while len(spellings) <= MAX_LINKS and (followed := _follow_first_link(image, spellings[-1])):
        spellings.append(followed)
    return spellings


def _follow_first_link(image: Root, path: str) -> str | None:
    names = path.split("/")
    for count in range(2, len(names) + 1):
        entry = image.find("/".join(names[:count]), follow=False)
        if entry is None:
            break
        if stat.S_ISLNK(entry.stat().st_mode):
            target = os.readlink("", dir_fd=entry.descriptor)
            return clean_path(os.path.join("/", *names[: count - 1], target, *names[count:]))
    return None
