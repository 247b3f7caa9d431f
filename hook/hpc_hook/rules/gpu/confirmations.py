"""The check that tells whether a cause which a log suggests is the cause."""

_DEBUG = "`nvidia-container-cli --debug=/dev/stderr info`"
_DEBUG_LOG = "the file that nvidia-container-cli.debug names in config.toml"
# `doctor` tests these on the node itself.
_BY_DOCTOR = """
    driver-not-loaded driver-library-mismatch driver-library-not-found driver-root-missing
    device-node-missing uvm-device-missing fabric-manager-not-running toolkit-missing
    toolkit-release-broken cdi-spec-stale cdi-spec-too-new cdi-spec-invalid
    slurm-devices-not-constrained
"""

CHECKS = {
    **dict.fromkeys(_BY_DOCTOR.split(), "`hpc-hook doctor` on the node names it"),
    "amd-driver-not-loaded": "`ls /dev/kfd` fails on the node",
    "cdi-device-unresolvable": "`nvidia-ctk cdi list` lacks the name",
    "cdi-hook-failed": "`podman --log-level=debug run` shows the hook's own error",
    "container-files-unreadable": "`namei -l` on the path shows a closed folder or a broken link",
    "cuda-compat-unsupported-hw": "`ldconfig -p` in the container has libcuda in a compat folder",
    "delegate-mount-refused": "the node's audit log has a denial at that time",
    "delegate-out-of-resources": "`df` or `free` on the node shows the lack",
    "device-cgroup-missing": "the node has cgroup v2, and nvidia-container-cli is older than 1.8",
    "device-cgroup-unreadable": "`findmnt /sys/fs/cgroup` fails where the engine runs",
    "device-filter-rejected": "the start fails under a rootful engine too",
    "device-node-unopenable": "the container starts with ENROOT_RESTRICT_DEV=y",
    "device-permissions": "`nvidia-smi` works in the container for root, or with no SELinux label",
    "driver-capability-missing": "the library is on the node, and not in the container",
    "driver-files-in-image": "started without GPUs, the container has libcuda or libnvidia-ml",
    "driver-library-not-in-cache": "`find` shows libcuda.so.1 inside, and `ldconfig -p` does not",
    "driver-rpc-failed": f"{_DEBUG} fails on the node, and nvidia-smi works",
    "driver-rpc-timeout": "nvidia-smi on the node works, but takes many seconds",
    "driver-too-old": "nvidia-smi in the container shows an older CUDA version than the image's",
    "engine-lacks-cdi": "podman is older than 4.1, or `docker info` lists no CDI folders",
    "gpu-architecture-unsupported": "`torch.cuda.get_arch_list()`, or the build, lacks this GPU",
    "gpu-delegate-failed": f"{_DEBUG_LOG} has the reason",
    "gpu-needs-reset": "`nvidia-smi -q` on the node asks for a reset, or shows ECC errors",
    "gpu-peers-hidden": "`nvidia-smi -L` lists different GPUs for two ranks on one node",
    "gpu-requirement-unmet": "the container starts with NVIDIA_DISABLE_REQUIRE=1",
    "gpu-unhealthy": "nvidia-smi fails on the node itself, or `dmesg` has Xid lines",
    "host-ldcache-stale": "`ldconfig -p` on the node lists a file that is gone",
    "imex-channel-missing": "`ls /dev/nvidia-caps-imex-channels` fails in the container",
    "imex-channels-invalid": "the container starts with an empty NVIDIA_IMEX_CHANNELS",
    "ldconfig-failed": f"{_DEBUG_LOG} has ldconfig's own error",
    "ldconfig-sandbox-denied": "`unshare -Urpf --mount-proc true` fails where the engine runs",
    "libcuda-driver-mismatch": "libcuda.so.1 in the container is not of the node's driver version",
    "mig-selection-invalid": "the container starts without the NVIDIA_MIG_ variables",
    "mount-point-blocked": "`ls -ld` in the image shows a folder or a link at that path",
    "mount-point-unwritable": "the container starts with a writable root",
    "namespace-entry-denied": "the same start works for root",
    "no-cgroups-on-rootful": "config.toml has no-cgroups = true, and a new container fails at once",
    "rootless-needs-no-cgroups": "the engine is rootless, and config.toml lacks no-cgroups = true",
    "systemd-reload-revokes-gpu": "a new container works, and an older one does not",
    "toolkit-config-invalid": "the container starts with the package's own config.toml",
    "unknown-gpu-device": "`nvidia-smi -L` in the job lacks that index or UUID",
}
