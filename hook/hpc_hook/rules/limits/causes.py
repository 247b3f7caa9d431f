"""Shared memory, locked memory and RDMA."""

from hpc_hook.findings import Cause

SHM_TOO_SMALL = Cause(
    "shm-too-small",
    "/dev/shm is too small for the job",
    "(user) add `--shm-size=16g` or `--ipc=host`; in Kubernetes mount an emptyDir with `medium: "
    "Memory` at /dev/shm",
)
MEMLOCK_TOO_LOW = Cause(
    "memlock-too-low",
    "the limit on locked memory is too low for RDMA",
    "(user) add `--ulimit memlock=-1:-1` or `--cap-add=IPC_LOCK`; (admin) set "
    "LimitMEMLOCK=infinity for slurmd and the engine, and PropagateResourceLimitsExcept=MEMLOCK "
    "in slurm.conf",
)
RDMA_DEVICES_MISSING = Cause(
    "rdma-devices-missing",
    "the container cannot open the node's RDMA devices",
    "(user) add `--device=/dev/infiniband`; under enroot set MELLANOX_VISIBLE_DEVICES=all",
)
RDMA_PROVIDER_MISSING = Cause(
    "rdma-provider-missing",
    "the image has no libibverbs provider for the node's RDMA adapter",
    "(user) install ibverbs-providers (Debian, Ubuntu) or libibverbs (RHEL) in the image, in a "
    "version that suits the host's driver",
)
ROCE_GID_OUTSIDE_NETNS = Cause(
    "roce-gid-outside-netns",
    "the RoCE address (GID) in use does not belong to the container's network namespace",
    "(user) use `--network=host`, or set NCCL_IB_GID_INDEX to an index that `show_gids` lists "
    "inside the container",
)
