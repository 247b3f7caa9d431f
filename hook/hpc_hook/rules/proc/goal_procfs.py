"""What is really at the container's /proc, by the filesystem's magic number."""

from __future__ import annotations

from hpc_hook.base.hints import Iterator
from hpc_hook.findings import Finding
from hpc_hook.job.created import Created
from hpc_hook.linux import mounts, syscalls
from hpc_hook.linux.inroot import Root
from hpc_hook.rules.proc import causes

NAMESPACE = "mnt"


def apply(created: Created, may_bind_host: bool) -> Iterator[Finding]:
    root = Root(created.rootfs)
    proc = root.find("/proc")
    if proc and syscalls.filesystem_magic(proc.descriptor) == syscalls.PROC_SUPER_MAGIC:
        return
    finding = causes.PROC_NOT_MOUNTED.finding("warning", "/proc is not procfs at the start")
    if may_bind_host:
        mounts.bind("/proc", root, "/proc", ("nosuid", "noexec", "nodev"))
        finding = finding.as_repaired()
    yield finding
