"""The preload library."""

from hpc_hook.findings import Cause

PRELOAD_IMPOSSIBLE = Cause(
    "preload-impossible",
    "the preload library cannot be put into the container",
    "(user) make /etc/ld.so.preload a small plain file, or remove it, and leave /.hpc-hook free",
)
