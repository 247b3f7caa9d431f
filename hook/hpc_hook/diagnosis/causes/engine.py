"""Container engines."""

from hpc_hook.findings import Cause

USERNS_DENIED = Cause(
    "userns-denied",
    "this user may not create a user namespace",
    "(admin) set user.max_user_namespaces above 0, and kernel.unprivileged_userns_clone=1 where "
    "it exists; on Ubuntu 23.10 and later give the engine an AppArmor profile that allows userns",
)
ENROOT_PATH_UNWRITABLE = Cause(
    "enroot-path-unwritable",
    "enroot cannot write to one of its folders",
    "(admin) point ENROOT_RUNTIME_PATH, ENROOT_CACHE_PATH and ENROOT_DATA_PATH in enroot.conf at "
    "folders that each user can create, or create them in a Slurm prolog",
)
MOUNT_SOURCE_DENIED = Cause(
    "mount-source-denied",
    "the engine may not reach the source of a mount",
    "(user) check the permissions of every folder on the way to the source; on NFS with "
    "root_squash, do not start the container as root",
)
MELLANOX_HOOK_FAILED = Cause(
    "mellanox-hook-failed",
    "enroot's hook for InfiniBand adapters failed",
    "(user) set MELLANOX_VISIBLE_DEVICES=none, or list only working adapters; (admin) load "
    "ib_uverbs, ib_umad and ib_ipoib, and upgrade enroot",
)
GPU_NOT_PASSED = Cause(
    "gpu-not-passed",
    "the container was started without GPUs",
    "(user) request them: `--gpus all` for Docker, `--device nvidia.com/gpu=all` for podman, "
    "NVIDIA_VISIBLE_DEVICES=all for enroot, `--gres=gpu:N` in Slurm; check CUDA_VISIBLE_DEVICES",
)
RANKS_IN_SEPARATE_PID_NAMESPACES = Cause(
    "ranks-in-separate-pid-namespaces",
    "ranks on one node are in separate PID namespaces and cannot find each other's memory",
    "(user) add `--pid=host`, or start a node's ranks in one container",
)
RANKS_IN_SEPARATE_USERNS = Cause(
    "ranks-in-separate-userns",
    "ranks on one node are in separate user namespaces and cannot reach each other's memory",
    "(user) start a node's ranks in one container (pyxis, `apptainer --sharens`), or set "
    "UCX_POSIX_USE_PROC_LINK=n, UCX_TLS=^cma and OMPI_MCA_btl_vader_single_copy_mechanism=none",
)
