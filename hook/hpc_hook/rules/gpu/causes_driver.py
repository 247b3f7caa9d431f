"""GPUs and the NVIDIA driver."""

from hpc_hook.findings import Cause

DRIVER_NOT_LOADED = Cause(
    "driver-not-loaded",
    "the NVIDIA kernel module is not loaded",
    "(admin) run `modprobe nvidia`; if that fails, rebuild the module for the running kernel "
    "(`dkms autoinstall`) and check Secure Boot",
)
DRIVER_LIBRARY_MISMATCH = Cause(
    "driver-library-mismatch",
    "the NVIDIA libraries do not match the loaded driver",
    "(admin) the driver was upgraded while loaded; drain the node and reboot it",
)
DRIVER_LIBRARY_NOT_FOUND = Cause(
    "driver-library-not-found",
    "the NVIDIA driver's libraries cannot be found",
    "(admin) install the driver's libraries on the host and run `ldconfig`; for a driver under "
    "another root, set nvidia-container-cli.root in config.toml",
)
DRIVER_TOO_OLD = Cause(
    "driver-too-old",
    "the NVIDIA driver is older than the software needs",
    "(user) use an image built for the CUDA version that nvidia-smi shows, or an earlier one; "
    "(admin) or upgrade the driver",
)
DRIVER_FILES_IN_IMAGE = Cause(
    "driver-files-in-image",
    "the image contains NVIDIA driver files where the host's are to be mounted",
    "(user) remove the driver's packages and files (nvidia-smi, libnvidia-*, libcuda.so.*) from "
    "the image, and do not build or commit images with GPUs attached",
)
CUDA_COMPAT_UNSUPPORTED_HW = Cause(
    "cuda-compat-unsupported-hw",
    "CUDA's forward-compatibility libraries are in use on a GPU that does not support them",
    "(user) remove /usr/local/cuda/compat from the image, or use an image built for the host's "
    "CUDA version; (admin) or upgrade the driver",
)
LIBCUDA_DRIVER_MISMATCH = Cause(
    "libcuda-driver-mismatch",
    "the libcuda that the job loaded does not match the kernel's driver",
    "(user) take /usr/local/cuda/compat and any other copy of libcuda.so off LD_LIBRARY_PATH and "
    "out of the image, so that the host's is loaded",
)
TOOLKIT_MISSING = Cause(
    "toolkit-missing",
    "the engine cannot find the NVIDIA Container Toolkit",
    "(admin) install nvidia-container-toolkit, register it with `nvidia-ctk runtime configure` "
    "where the engine needs a runtime, and restart the engine",
)
ROOTLESS_NEEDS_NO_CGROUPS = Cause(
    "rootless-needs-no-cgroups",
    "the GPU tool may not change the device cgroup, as under any rootless engine",
    "(user) request the GPUs through CDI, with `--device nvidia.com/gpu=all`; (admin) run "
    "`hpc-hook install`, or where all engines are rootless set no-cgroups = true under "
    "[nvidia-container-cli] in /etc/nvidia-container-runtime/config.toml",
)
NO_CGROUPS_ON_ROOTFUL = Cause(
    "no-cgroups-on-rootful",
    "no-cgroups is set under a rootful engine, so the device cgroup denies the GPUs",
    "(admin) set no-cgroups = false in /etc/nvidia-container-runtime/config.toml",
)
SYSTEMD_RELOAD_REVOKES_GPU = Cause(
    "systemd-reload-revokes-gpu",
    "a reload of systemd takes the GPUs away from running containers",
    "(admin) run `nvidia-ctk system create-dev-char-symlinks --create-all` at boot, or request "
    "GPUs through CDI; restart the affected containers",
)
DEVICE_PERMISSIONS = Cause(
    "device-permissions",
    "this user may not open the NVIDIA device nodes",
    "(admin) give /dev/nvidia* mode 0666, or add the user to their group; (user) under rootless "
    "podman add `--group-add keep-groups`, and under SELinux `--security-opt label=disable`",
)
DEVICE_NODE_MISSING = Cause(
    "device-node-missing",
    "an NVIDIA device node does not exist on the host",
    "(admin) run `nvidia-modprobe -c 0 -u` or `nvidia-smi` as root at boot, or enable "
    "nvidia-persistenced",
)
UVM_DEVICE_MISSING = Cause(
    "uvm-device-missing",
    "/dev/nvidia-uvm is missing or unusable, and CUDA cannot start without it",
    "(admin) run `nvidia-modprobe -u -c 0` at boot; if the module is already loaded, reload "
    "nvidia_uvm",
)
UNKNOWN_GPU_DEVICE = Cause(
    "unknown-gpu-device",
    "a requested GPU does not exist, or is hidden from this job",
    "(user) name GPUs by UUID (`nvidia-smi -L`); under Slurm with ConstrainDevices set "
    "NVIDIA_VISIBLE_DEVICES=all, since indices start again at 0",
)
SLURM_DEVICES_NOT_CONSTRAINED = Cause(
    "slurm-devices-not-constrained",
    "Slurm does not confine jobs to their GPUs, so the job and its container can disagree on "
    "which they have",
    "(admin) set ConstrainDevices=yes in cgroup.conf and add task/cgroup to TaskPlugin in "
    "slurm.conf",
)
FABRIC_MANAGER_NOT_RUNNING = Cause(
    "fabric-manager-not-running",
    "the NVSwitch fabric is not set up, so CUDA cannot start",
    "(admin) install the nvidia-fabricmanager of exactly the driver's version and run `systemctl "
    "enable --now nvidia-fabricmanager`",
)
GPU_NEEDS_RESET = Cause(
    "gpu-needs-reset",
    "a GPU has faulted and needs a reset",
    "(admin) drain the node and run `nvidia-smi --gpu-reset`, or reboot it",
)
GPU_UNHEALTHY = Cause(
    "gpu-unhealthy",
    "a GPU does not answer the driver",
    "(admin) drain the node, then look for the GPU in `nvidia-smi` and for Xid lines in `dmesg`",
)
LDCONFIG_FAILED = Cause(
    "ldconfig-failed",
    "ldconfig failed while adding the driver's libraries to the container",
    "(admin) set nvidia-container-cli.debug to a file in config.toml, start the container again "
    "and read ldconfig's error there",
)
BAR1_EXHAUSTED = Cause(
    "bar1-exhausted",
    "a GPU's BAR1 memory is used up although no process holds the GPU",
    "(admin) drain the node and run `nvidia-smi --gpu-reset`, or reboot it",
)
PERSISTENCED_NOT_RUNNING = Cause(
    "persistenced-not-running",
    "nvidia-persistenced is not running, so each start has to wake the GPUs and may time out",
    "(admin) run `systemctl enable --now nvidia-persistenced`",
)
TOOLKIT_VULNERABLE = Cause(
    "toolkit-vulnerable",
    "the NVIDIA Container Toolkit has published flaws that an image can exploit",
    "(admin) upgrade nvidia-container-toolkit and libnvidia-container to 1.19.1 or later",
)
TOOLKIT_RELEASE_BROKEN = Cause(
    "toolkit-release-broken",
    "this release of the NVIDIA Container Toolkit is known to break the engine's GPU containers",
    "(admin) upgrade nvidia-container-toolkit, libnvidia-container-tools and libnvidia-container1 "
    "together to 1.17.8 or later",
)
DRIVER_ROOT_MISSING = Cause(
    "driver-root-missing",
    "the driver's root that config.toml names does not exist",
    "(admin) start the driver's container, or take `root` out of [nvidia-container-cli] in "
    "/etc/nvidia-container-runtime/config.toml",
)
