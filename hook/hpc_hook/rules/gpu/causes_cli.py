"""Rarer failures of nvidia-container-cli."""

from hpc_hook.findings import Cause

GPU_DELEGATE_FAILED = Cause(
    "gpu-delegate-failed",
    "the tool that sets up the GPUs failed",
    "(admin) set nvidia-container-cli.debug to a file in config.toml, start the container again "
    "and read that file; `hpc-hook doctor` checks the node",
)
GPU_DELEGATE_CRASHED = Cause(
    "gpu-delegate-crashed",
    "nvidia-container-cli crashed or was killed",
    "(admin) look for it in `dmesg`, where a lack of memory shows too; check that nvidia-smi works "
    "on the host, and upgrade libnvidia-container",
)
DELEGATE_LIBRARY_MISSING = Cause(
    "delegate-library-missing",
    "nvidia-container-cli cannot load one of its own libraries",
    "(admin) install libnvidia-container1 and run `ldconfig`; if the tool comes from an "
    "environment module, put its lib folder on LD_LIBRARY_PATH",
)
DELEGATE_OUT_OF_RESOURCES = Cause(
    "delegate-out-of-resources",
    "nvidia-container-cli ran out of memory, disk space or open files",
    "(user) free what the message names: space or quota where the container is stored, or the "
    "job's memory; (admin) for a mount, check fs.mount-max",
)
DELEGATE_PROC_UNREADABLE = Cause(
    "delegate-proc-unreadable",
    "nvidia-container-cli cannot read the /proc of the place where it runs",
    "(admin) mount a whole procfs, without subset=pid, where the engine runs",
)
DRIVER_REQUEST_REFUSED = Cause(
    "driver-request-refused",
    "the NVIDIA driver and nvidia-container-cli do not agree on this node's GPUs",
    "(admin) check that `nvidia-smi -L` and `nvidia-container-cli info` list the GPUs, and "
    "upgrade libnvidia-container if the driver or the GPUs are newer than it",
)
GPU_ACCESS_BLOCKED = Cause(
    "gpu-access-blocked",
    "a device cgroup keeps nvidia-container-cli itself from the GPUs",
    "(user) ask Slurm for a GPU, or give the outer container one; (admin) allow /dev/nvidiactl in "
    "the cgroup where the engine runs",
)
DRIVER_FILE_UNUSABLE = Cause(
    "driver-file-unusable",
    "one of the NVIDIA driver's files on the host is damaged, unreadable or gone",
    "(admin) make the file that the message names readable for all, or install the driver's "
    "packages again and run `ldconfig`",
)
MIG_CAPABILITIES_MISSING = Cause(
    "mig-capabilities-missing",
    "the driver's files for access to MIG instances are missing",
    "(user) unset NVIDIA_MIG_CONFIG_DEVICES and NVIDIA_MIG_MONITOR_DEVICES; (admin) compare "
    "/proc/driver/nvidia/capabilities with `nvidia-smi -L`",
)
CONTAINER_FILES_UNREADABLE = Cause(
    "container-files-unreadable",
    "nvidia-container-cli cannot read a path in the container's root",
    "(user) check the permissions and links on the way to the path that the message names",
)
MOUNT_POINT_BLOCKED = Cause(
    "mount-point-blocked",
    "the image has a folder, a loop of links or a running program where a driver file is to go",
    "(user) remove what is at that path from the image",
)
DELEGATE_MOUNT_REFUSED = Cause(
    "delegate-mount-refused",
    "the kernel refused a mount of one of the driver's files",
    "(admin) look for an AppArmor or SELinux denial in the audit log, and check that the file is "
    "in view where the container is set up; an outer container must be privileged",
)
DRIVER_RPC_TIMEOUT = Cause(
    "driver-rpc-timeout",
    "the NVIDIA driver took too long to answer",
    "(admin) run `systemctl enable --now nvidia-persistenced`, so that the GPUs stay initialised, "
    "and check them with nvidia-smi",
)
DRIVER_RPC_FAILED = Cause(
    "driver-rpc-failed",
    "the process through which nvidia-container-cli talks to the driver died",
    "(admin) check that nvidia-smi works on the host, then read `nvidia-container-cli "
    "--debug=/dev/stderr info`; in a user namespace pass --user",
)
DELEGATE_USER_UNMAPPED = Cause(
    "delegate-user-unmapped",
    "nvidia-container-cli cannot switch to its unprivileged user",
    "(admin) pass --user, or set nvidia-container-cli.user in config.toml to ids that the user "
    "namespace maps",
)
DELEGATE_FORK_REFUSED = Cause(
    "delegate-fork-refused",
    "nvidia-container-cli cannot start its helper process",
    "(admin) raise the limit on processes (pids.max, `ulimit -u`) or on memory for the engine or "
    "the job",
)
DELEGATE_LACKS_CAPABILITIES = Cause(
    "delegate-lacks-capabilities",
    "nvidia-container-cli runs without the capabilities that it needs",
    "(admin) run it as root, or inside the container's user namespace; an outer container must be "
    "privileged",
)
DELEGATE_BAD_ROOTFS = Cause(
    "delegate-bad-rootfs",
    "nvidia-container-cli was given a rootfs that is relative, or is /",
    "(admin) give the container's root as an absolute path other than /",
)
DELEGATE_BAD_PID = Cause(
    "delegate-bad-pid",
    "nvidia-container-cli was given a process id that is not a number",
    "(admin) correct the --pid argument in the hook that calls it",
)
DELEGATE_UNKNOWN_USER = Cause(
    "delegate-unknown-user",
    "the user or group configured for nvidia-container-cli does not exist",
    "(admin) correct or remove nvidia-container-cli.user in config.toml",
)
DELEGATE_PATH_UNSET = Cause(
    "delegate-path-unset",
    "nvidia-container-cli was started without a PATH",
    "(admin) add PATH to the env of the hook that calls it",
)
TOOLKIT_VERSION_MISMATCH = Cause(
    "toolkit-version-mismatch",
    "nvidia-container-cli is older than the program that calls it",
    "(admin) install the same version of nvidia-container-toolkit, libnvidia-container-tools and "
    "libnvidia-container1",
)
IMEX_CHANNELS_INVALID = Cause(
    "imex-channels-invalid",
    "the list of IMEX channels is not valid on this node",
    "(user) set NVIDIA_IMEX_CHANNELS to the numbers of channels in /dev/nvidia-caps-imex-channels, "
    "separated by commas, or unset it",
)
MIG_SELECTION_INVALID = Cause(
    "mig-selection-invalid",
    "the MIG devices to configure or monitor are not valid for this container",
    "(user) unset NVIDIA_MIG_CONFIG_DEVICES and NVIDIA_MIG_MONITOR_DEVICES, or set them to `all` "
    "in a container that has SYS_ADMIN",
)
CUDA_COMPAT_MODE_CONFLICT = Cause(
    "cuda-compat-mode-conflict",
    "the CUDA compatibility mode is unknown, or more than one was given",
    "(admin) pass --cuda-compat-mode once, with mount, ldconfig or disabled",
)
TOO_MANY_REQUIREMENTS = Cause(
    "too-many-requirements",
    "the container has more NVIDIA_REQUIRE_* variables than nvidia-container-cli accepts",
    '(user) merge them into one variable, where a comma means "and"',
)
GPU_REQUIREMENT_UNMET = Cause(
    "gpu-requirement-unmet",
    "the node's GPU or driver does not meet the image's NVIDIA_REQUIRE_* condition",
    "(user) choose another node or image; NVIDIA_DISABLE_REQUIRE=1 skips the check",
)
GPU_REQUIREMENT_INVALID = Cause(
    "gpu-requirement-invalid",
    "an NVIDIA_REQUIRE_* variable cannot be parsed",
    "(user) write conditions on cuda, driver, arch or brand, such as `cuda>=12.2`",
)
DEVICE_CGROUP_MISSING = Cause(
    "device-cgroup-missing",
    "nvidia-container-cli finds no devices cgroup",
    "(admin) upgrade libnvidia-container to 1.8.0 or later for cgroup v2, or request the GPUs "
    "through CDI",
)
DEVICE_CGROUP_UNREADABLE = Cause(
    "device-cgroup-unreadable",
    "nvidia-container-cli cannot work out the container's cgroup",
    "(admin) mount /sys/fs/cgroup where the engine runs, or set no-cgroups = true in config.toml "
    "and pass the device nodes yourself",
)
DEVICE_FILTER_REJECTED = Cause(
    "device-filter-rejected",
    "the kernel rejects the device filter that nvidia-container-cli wrote",
    "(admin) upgrade libnvidia-container, or request the GPUs through CDI; check whether "
    "net.core.bpf_jit_harden is 2",
)
HOST_LDCACHE_STALE = Cause(
    "host-ldcache-stale",
    "the host's library cache is missing or damaged, or lists a file that is gone",
    "(admin) run `ldconfig` on the host",
)
MOUNT_POINT_UNWRITABLE = Cause(
    "mount-point-unwritable",
    "a mount point for a driver file cannot be created in the container",
    "(user) make the folder writable while the container starts, or create the empty file in the "
    "image",
)
DEVICE_NODE_UNOPENABLE = Cause(
    "device-node-unopenable",
    "an NVIDIA device node that is already in the container's /dev cannot be opened",
    "(admin) set ENROOT_RESTRICT_DEV=y, or pass --no-devbind to nvidia-container-cli",
)
DEVICE_NODE_INVALID = Cause(
    "device-node-invalid",
    "an NVIDIA device node has the wrong device numbers",
    "(admin) delete the node and create it again with nvidia-modprobe",
)
GPU_MISSING_FROM_PROCFS = Cause(
    "gpu-missing-from-procfs",
    "a GPU has no entry in /proc/driver/nvidia/gpus",
    "(admin) compare that folder with `nvidia-smi -L`, look for Xid lines in `dmesg`, and reload "
    "the driver",
)
NAMESPACE_ENTRY_DENIED = Cause(
    "namespace-entry-denied",
    "nvidia-container-cli may not enter the container's mount namespace",
    "(admin) run it as root, or in the user namespace that owns the container",
)
IMAGE_LINK_ESCAPES = Cause(
    "image-link-escapes",
    "a link in the image leads out of the container's root",
    "(user) replace the link in the image with one that stays inside it",
)
APPLICATION_PROFILE_INVALID = Cause(
    "application-profile-invalid",
    "the driver's application profile in the container is damaged",
    "(user) list only what the job needs in NVIDIA_DRIVER_CAPABILITIES, without graphics",
)
LDCONFIG_NOT_FOUND = Cause(
    "ldconfig-not-found",
    "the ldconfig that is configured for the GPU tool does not exist",
    '(admin) set nvidia-container-cli.ldconfig in config.toml to "@/sbin/ldconfig", or to '
    '"@/sbin/ldconfig.real" on Ubuntu',
)
LDCONFIG_KILLED = Cause(
    "ldconfig-killed",
    "ldconfig was killed while adding the driver's libraries to the container",
    "(user) keep fewer libraries on the image's library path: ldconfig gets 10 s of CPU, 2 GiB of "
    "memory and a 2 MiB cache; (admin) if it is signal 9 at once, check the host's security "
    "software",
)
LDCONFIG_SANDBOX_DENIED = Cause(
    "ldconfig-sandbox-denied",
    "the sandbox in which ldconfig runs cannot be set up",
    "(admin) allow new PID and IPC namespaces and a new procfs: check user.max_pid_namespaces, "
    "user.max_ipc_namespaces, mounts that cover /proc, and an outer container's seccomp profile",
)
