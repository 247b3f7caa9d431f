"""Prepare the place where nvidia-container-cli mounts the MPS daemon's folder."""

from __future__ import annotations

import os
import stat

from hpc_hook.base.hints import Iterator
from hpc_hook.findings import Finding
from hpc_hook.job.created import Created
from hpc_hook.linux import mounts
from hpc_hook.linux.inroot import Root
from hpc_hook.rules.sockets import causes

NAMESPACE = "mnt"


def apply(created: Created, path: str, repair: bool) -> Iterator[Finding]:
    root = Root(created.rootfs)
    target = root.find(path)
    if target is None or not os.path.isdir(path):
        return
    if not stat.S_ISDIR(target.stat().st_mode):
        # The kernel mounts a folder only on a folder, and covering /tmp would hide too much.
        yield causes.SOCKET_MOUNTPOINT_BLOCKED.finding("warning", f"{path} is not a folder")
    elif repair and os.path.samestat(target.stat(), os.stat(path)):
        # After a failure the tool deletes the empty files it finds here: the daemon's sockets.
        mounts.tmpfs(root, path)
