"""Whether a mount point can be made, wherever the image's links lead."""

from __future__ import annotations

from hpc_hook.job.container import Mount
from hpc_hook.linux.paths import is_within
from hpc_hook.plan import Container
from hpc_hook.preload.image import missing_mount_point


def has_room(container: Container, path: str) -> bool:
    """Whether a mount point can be made at this path, and outside the user's volumes."""
    image = container.image()
    if image is None:
        return _is_scratch(container.mount_holding(path))
    try:
        places = [(image.spellings(mount.destination), mount) for mount in container.mounts]
        holders = [_holder(places, spelling) for spelling in image.spellings(path)]
        can_be_made = holders[0] or missing_mount_point(image, [path]) is None
    except OSError:
        return False
    return bool(can_be_made) and all(map(_is_scratch, holders))


def _is_scratch(mount: Mount | None) -> bool:
    return mount is None or not (mount.is_bind or "ro" in mount.options)


def _holder(places: list[tuple[list[str], Mount]], path: str) -> Mount | None:
    held = (mount for names, mount in reversed(places) if any(is_within(path, n) for n in names))
    return next(held, None)
