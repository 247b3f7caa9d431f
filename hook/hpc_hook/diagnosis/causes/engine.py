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
    "`NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility` for enroot and "
    "pyxis, `--device /dev/kfd --device /dev/dri` for AMD, and `--gres=gpu:N` in Slurm; check "
    "CUDA_VISIBLE_DEVICES",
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
RUNTIME_DIR_MISSING = Cause(
    "runtime-dir-missing",
    "the user's runtime folder (XDG_RUNTIME_DIR) does not exist, as a job has no login session",
    "(user) run `export XDG_RUNTIME_DIR=$(mktemp -d)` in the job; (admin) create /run/user/UID for "
    "the job's user in a Slurm prolog, or run `loginctl enable-linger USER`",
)
SUBUID_MISSING = Cause(
    "subuid-missing",
    "the user has too few subordinate ids for the image's users and groups",
    "(admin) run `usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST USER` with 65536 "
    "unused ids, or add such lines to /etc/subuid and /etc/subgid; (user) then run `podman system "
    "migrate`",
)
NEWUIDMAP_UNPRIVILEGED = Cause(
    "newuidmap-unprivileged",
    "newuidmap or newgidmap is missing or has lost its privilege, so rootless podman cannot start",
    "(admin) install uidmap (shadow-utils on RHEL) again, or run `chmod u+s /usr/bin/newuidmap "
    "/usr/bin/newgidmap`; their filesystem must not have nosuid",
)
CGROUP_NOT_DELEGATED = Cause(
    "cgroup-not-delegated",
    "the engine may not make the container's cgroup, as in a job that has no systemd session",
    "(user) start with `podman --cgroup-manager=cgroupfs`, and without `--memory` and `--cpus`; "
    "(admin) or delegate the controllers to users",
)
ENGINE_STATE_STALE = Cause(
    "engine-state-stale",
    "podman's stored state is from another boot, another node or other folders",
    "(user) run `podman system migrate`, and delete any folder that the message names; give each "
    "node its own storage with `podman --root`",
)
ENGINE_UNREACHABLE = Cause(
    "engine-unreachable",
    "Docker's daemon is not running, or this user may not talk to it",
    "(admin) run `systemctl start docker`; users who may act as root belong in the group docker",
)
ENGINE_HELPER_MISSING = Cause(
    "engine-helper-missing",
    "a program or kernel feature that the engine needs is missing from the node",
    "(admin) install what the message names, such as slirp4netns, passt, squashfuse or "
    "fuse-overlayfs, and load the modules fuse and tun",
)
PYXIS_NOT_LOADED = Cause(
    "pyxis-not-loaded",
    "Slurm has not loaded pyxis",
    "(admin) build pyxis for the installed Slurm, list spank_pyxis.so in plugstack.conf on the "
    "login and compute nodes, and restart slurmd",
)
ROOT_CANNOT_PIVOT = Cause(
    "root-cannot-pivot",
    "the node runs from its initial RAM disk, where a container cannot change its root",
    "(admin) boot the node with its root on tmpfs; for podman set no_pivot_root = true in "
    "containers.conf",
)
ENROOT_HOOK_FAILED = Cause(
    "enroot-hook-failed",
    "one of enroot's own hooks failed on this image or node",
    "(user) correct the path in the line before the hook's name; (admin) upgrade enroot, or take "
    "that hook out of hooks.d",
)
