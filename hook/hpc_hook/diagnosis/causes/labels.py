"""SELinux labels."""

from hpc_hook.findings import Cause

SELINUX_LABEL_CONFINES = Cause(
    "selinux-label-confines",
    "the container's SELinux label may keep it from what the hook gives it",
    "(user) add `--security-opt label=disable`",
)
