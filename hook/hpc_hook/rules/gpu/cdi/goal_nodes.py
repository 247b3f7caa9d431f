"""Give a device node another name where the container has the host's /dev."""

from __future__ import annotations

import os
import stat

from hpc_hook.findings import Finding
from hpc_hook.job.created import Created
from hpc_hook.linux import mounts
from hpc_hook.linux.inroot import Root


def apply(created: Created, nodes: dict[str, str]) -> list[Finding]:
    """Bind each of the host's device files at its new name."""
    root = Root(created.rootfs)
    folders = {_nearest(root, path) for path in nodes if root.find(path) is None}
    for folder in sorted(folders):
        _replace_with_copy(root, folder)
    for path, source in nodes.items():
        mounts.bind(source, root, path)
    return []


def _nearest(root: Root, path: str) -> str:
    while root.find(path) is None:
        path = os.path.dirname(path)
    return path


def _replace_with_copy(root: Root, path: str) -> None:
    """A mount point made in the host's folder would be refused or, for root, stay there."""
    old = root.open(path)
    new = mounts.tmpfs(root, path)
    for name in os.listdir(old.path):
        entry = old.child(name)
        if stat.S_ISLNK(entry.stat().st_mode):
            os.symlink(os.readlink("", dir_fd=entry.descriptor), name, dir_fd=new.descriptor)
        else:
            mounts.bind(entry.path, root, f"{path}/{name}")
