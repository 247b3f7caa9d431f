"""The check that tells whether a cause which a log suggests is the cause."""

CHECKS = {
    "pmix-uid-mismatch": "`id -u` in the container differs from `id -u` outside",
    "pmix-server-unreachable": "the container has no PMIX_RANK, or not the node's network",
    "pmix-psec-munge-missing": "the message goes away with PMIX_MCA_psec=native",
    "pmix-gds-shared-memory": "the message goes away with PMIX_MCA_gds=hash",
    "pmix-version-mismatch": "`pmix_info` in the image shows another major version than outside",
    "pmix-appdir-unusable": "the folder in the message cannot be written in the container",
    "pmi2-descriptor-missing": '`ls "/proc/self/fd/$PMI_FD"` fails in the container',
    "mpirun-cannot-reach-nodes": "`ssh NODE which mpirun` fails in the container",
    "slurm-pmix-unusable": "`srun --mpi=list` on the node lacks pmix",
    "shared-pids-without-cgroup": "the message goes away with `podman --runtime crun`",
}
