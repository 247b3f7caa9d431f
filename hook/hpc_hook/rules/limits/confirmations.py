"""The check that tells whether a cause which a log suggests is the cause."""

CHECKS = {
    "shm-too-small": "`df -h /dev/shm` in the container shows 64M, or fills while the job runs",
    "memlock-too-low": "`ulimit -l` in the container is not `unlimited`",
    "pids-limit-too-low": "/sys/fs/cgroup/pids.events in the container counts above 0",
    "nofile-too-low": "`ulimit -n` in the container is 1024, or lower than outside",
    "uid-has-no-name": "`id -un` fails in the container",
    "device-group-missing": "`id -G` in the container lacks the group of the GPU's device file",
    "numa-calls-denied": "`numactl --show` fails in the container and works on the node",
    "rdma-devices-missing": "`ls /dev/infiniband` in the container shows less than on the node",
    "rdma-provider-missing": "the container has /dev/infiniband, yet `ibv_devices` lists nothing",
    "roce-gid-outside-netns": "`show_gids` in the container lacks the index that the job uses",
    "fabric-provider-unusable": "the job runs with FI_PROVIDER=tcp and UCX_TLS=tcp,sm,self",
    "gpu-memory-not-registrable": "`lsmod` on the node lacks nvidia_peermem",
}
