"""nvidia-container-cli, which prints "STAGE error: DETAIL: reason"."""

from hpc_hook.diagnosis.errno_text import MISSING, NO_MEMORY, NO_SPACE, REFUSED, UNWRITABLE
from hpc_hook.diagnosis.signature import CATCH_ALL, CERTAIN, LAST_RESORT, LIKELY, Clue, Signature

_TOOL = "nvidia-container-cli{|.real}:"
_EXHAUSTED = f"{{{NO_MEMORY}|{NO_SPACE}|disk quota exceeded|too many open files}}"
_WRONG_KIND = "{is a directory|not a directory|too many levels of symbolic links|text file busy}"
_NO_ROOT = f"container error: open failed: /proc/#/root{{|/}}: {MISSING}"

_TOOL_ITSELF = [
    Signature(
        "delegate-library-missing",
        f"{_TOOL} error while loading shared libraries:",
        f"{_TOOL} Error: *: cannot open shared object",
        "load library failed: {|/*}libnvidia-container-go",
    ),
    Signature(
        "toolkit-version-mismatch",
        "dlsym error: *libnvidia-container-go",
        "container error: {invalid mode of operation|too many options}",
    ),
    Signature(
        "delegate-out-of-resources",
        f"{_TOOL} {{|*:}} memory allocation failed",
        f"{_TOOL} *: *: {{|*:}} {_EXHAUSTED}",
        "nvml error: insufficient memory",
        weight=LIKELY,
    ),
    Signature(
        "gpu-delegate-crashed",
        "98-nvidia.sh exited with return code {134|135|139}",
        f"{_TOOL} *:#: *: Assertion",
        f"{_TOOL} {{double free|free(): invalid|corrupted}}",
    ),
]

_INITIALIZATION = [
    Signature("driver-not-loaded", "nvml error: driver not loaded"),
    Signature(
        "driver-not-loaded", "WSL environment detected but no adapters were found", certain=False
    ),
    Signature("driver-too-old", "nvml error: function not found", certain=False),
    Signature("gpu-needs-reset", "nvml error: gpu requires {reset|restart}"),
    Signature("device-permissions", "nvml error: insufficient permissions"),
    Signature(
        "gpu-access-blocked",
        "nvml error: {gpu access blocked by the operating system|the operating system has blocked}",
    ),
    Signature(
        "gpu-unhealthy",
        "nvml error: {gpu is lost|insufficient external power|interrupt request|corrupted inforom}",
    ),
    Signature("driver-rpc-timeout gpu-unhealthy", "nvml error: timeout"),
    Signature(
        "driver-request-refused",
        "nvml error: {not supported|not found|invalid argument|insufficient size|uninitialized}",
        "detection error: too many {|MIG }devices",
        "exceeds maximum {GPU|MIG} device count",
    ),
    Signature("gpu-unhealthy systemd-reload-revokes-gpu", "nvml error: unknown error"),
    Signature("driver-library-not-found", "load library failed: {|/*}{libnvidia-ml|libcuda}"),
    Signature("driver-rpc-timeout driver-not-loaded", "driver {rpc |}error: timed out"),
    Signature(
        "driver-rpc-failed driver-not-loaded driver-library-not-found",
        "driver {rpc |}error: failed to process request",
    ),
    Signature(
        "driver-rpc-failed",
        "initialization error: {driver|nvcgo} rpc {error|service|client|address}",
        weight=LAST_RESORT,
    ),
    Signature(
        "driver-not-loaded gpu-unhealthy",
        "initialization error: cuda error: no cuda-capable device is detected",
    ),
    Signature(
        "uvm-device-missing driver-not-loaded", "initialization error: cuda error: unknown error"
    ),
    # The root of a driver that runs in a container of its own, which has not started.
    Signature(
        "driver-root-missing driver-library-not-found driver-not-loaded",
        f"initialization error: change root failed: {MISSING}",
    ),
    Signature("delegate-user-unmapped", "privilege change failed:"),
    Signature(
        "delegate-fork-refused", "{rpc service|initialization error:} process creation failed"
    ),
    Signature(
        "delegate-lacks-capabilities",
        "capability change failed:",
        f"initialization error: change root failed: {REFUSED}",
    ),
    Signature(
        "delegate-proc-unreadable",
        "initialization error: invalid map file: /proc/",
        "permission error: open failed: /proc/sys/",
        "initialization error: {open failed|file read error}: /proc/{self/uid|self/gid|sys/}",
        f"initialization error: open failed: /proc/self/ns/mnt: {MISSING}",
        "mount error: {open failed|file read error}: /proc/driver/nvidia/",
    ),
    Signature("delegate-path-unset", "environment variable PATH not found"),
    Signature(
        "host-ldcache-stale driver-library-not-found", f"detection error: open failed: *: {MISSING}"
    ),
    Signature(
        "host-ldcache-stale",
        "detection error: {unsupported file format|file mapping failed}:",
    ),
    Signature(
        "driver-file-unusable",
        "detection error: elf {file|section|data}",
        f"detection error: open failed: *: {REFUSED}",
        "mount error: unexpected source file mode",
        "mount error: {stat|lstat} failed: {/usr/|/lib|/opt/|/run/nvidia/}",
    ),
]

_ARGUMENTS = [
    Signature("delegate-bad-rootfs", "error: invalid rootfs directory"),
    Signature("delegate-bad-pid", "error: parse pid failed"),
    Signature("delegate-unknown-user", "error: parse {user/group|user|group} failed"),
    Signature("too-many-requirements", "error: too many requirements"),
    Signature(
        "toolkit-version-mismatch",
        "unrecognized option '--{cuda-compat-mode|no-cntlibs|no-create-imex-channels|imex-channel"
        "|no-persistenced|no-fabricmanager|no-gsp-firmware}",
        "nvidia-container-cli{| configure}: unrecognized option",
        "libnvidia-container.so.1: version 'NVC_",
        "undefined symbol: nvc_",
        "No help topic for prestart",
    ),
    Signature(
        "imex-channels-invalid toolkit-release-broken",
        "unsupported IMEX channel value: all",
        weight=CERTAIN + 1,
    ),
    Signature(
        "imex-channels-invalid",
        "error parsing IMEX info",
        unless=Clue("unsupported IMEX channel value: all"),
    ),
    Signature(
        "imex-channels-invalid",
        "mount error: stat failed: /dev/nvidia-caps-imex-channels",
    ),
    Signature(
        "cuda-compat-mode-conflict",
        "only one cuda-compat-mode can be specified",
        "container error: invalid option: cuda-compat-mode",
    ),
    Signature(
        "unknown-gpu-device",
        "device error: {*|*:*|*:*:*}: unknown device",
        "device error: unknown device",
        "unknown device: unknown",
    ),
    Signature(
        "mig-selection-invalid unknown-gpu-device",
        "mig-{config|monitor} error: *: unknown device",
    ),
    Signature(
        "mig-selection-invalid",
        "mig-{config|monitor} error:",
        "cannot set {|NVIDIA_}MIG_{CONFIG|MONITOR}_DEVICES in non privileged container",
        certain=False,
    ),
    Signature(
        "driver-too-old",
        "unsatisfied condition: cuda>=",
        "or use an earlier cuda container",
    ),
    Signature(
        "gpu-requirement-unmet driver-too-old",
        "unsatisfied condition: {brand|driver}",
    ),
    Signature("gpu-requirement-unmet", "unsatisfied condition: {arch|cuda!=}"),
    Signature("gpu-requirement-unmet", "requirement error: unsatisfied", weight=LAST_RESORT),
    Signature("gpu-requirement-invalid", "requirement error: invalid expression"),
]

_CONTAINER = [
    Signature(
        "proc-hidepid proc-wrong-pid-namespace",
        f"container error: {{stat|open}} failed: /proc/#{{|/ns/mnt|/cgroup}}: {MISSING}",
    ),
    Signature(
        "proc-not-mounted",
        f"container error: {{stat|open}} failed: /*/proc/{{#|self}}{{|/ns/mnt}}: {MISSING}",
        f"container error: stat failed: ROOTFS/proc/*: {MISSING}",
        f"{{mount operation|file creation}} failed: */proc/driver/nvidia: {MISSING}",
    ),
    Signature(
        "hook-after-pivot-root",
        f"container error: open failed: /proc/#/root*: {MISSING}",
        unless=Clue(_NO_ROOT),
    ),
    Signature("proc-wrong-pid-namespace proc-hidepid", _NO_ROOT),
    Signature(
        "proc-hidepid namespace-entry-denied",
        f"container error: {{stat|open}} failed: /proc/#{{|/ns/mnt|/cgroup}}: {REFUSED}",
    ),
    Signature(
        "toolkit-release-broken mount-source-denied",
        f"container error: file lookup failed: /proc/#/root*/etc/debian_version: {REFUSED}",
        weight=CERTAIN + 1,
    ),
    Signature(
        "mount-source-denied namespace-entry-denied",
        f"container error: {{file lookup|open}} failed: /proc/#/root*: {REFUSED}",
    ),
    Signature(
        "userns-denied namespace-entry-denied",
        f"initialization error: open failed: /proc/self/ns/mnt: {REFUSED}",
    ),
    Signature(
        "device-cgroup-missing rootless-needs-no-cgroups", "cgroup subsystem devices not found"
    ),
    Signature(
        "device-cgroup-unreadable rootless-needs-no-cgroups",
        "failed to get device cgroup {version|mount path|root path}",
    ),
    Signature("namespace-entry-denied", "namespace association failed:"),
    Signature(
        "container-files-unreadable",
        f"{_TOOL} container error: {{open|file lookup|glob search}} failed:",
        f"{_TOOL} container error: {{path|file read}} error:",
        f"{_TOOL} updating compat library settings failed",
        weight=LAST_RESORT,
    ),
]

_MOUNTS = [
    Signature(
        "persistenced-socket-exists",
        "nvidia-{persistenced|fabricmanager}/socket: no such device or address",
        "file creation failed: */socket: no such device or address",
    ),
    Signature(
        "persistenced-socket-mount-denied",
        "nvidia-{persistenced|fabricmanager}/socket: operation not permitted",
        f"mount operation failed: */socket: {REFUSED}",
    ),
    Signature(
        "persistenced-socket-no-mountpoint mount-point-unwritable",
        f"file creation failed: */socket: {UNWRITABLE}",
    ),
    Signature(
        "driver-files-in-image",
        "file creation failed: *: file exists",
        "{/libnvidia-ml.so|/libcuda.so.|/bin/nvidia-}*: file exists",
    ),
    Signature(
        "mount-point-unwritable",
        f"file creation failed: *: {UNWRITABLE}",
        weight=LIKELY,
    ),
    Signature("device-node-unopenable device-permissions", "file creation failed: */dev/nvidia*:"),
    Signature(
        "mount-point-blocked",
        f"mount error: {{file creation|mount operation}} failed: *: {_WRONG_KIND}",
        weight=LIKELY,
    ),
    Signature(
        "mount-point-unwritable",
        "mount error: file creation failed: *: {operation not permitted|value too large}",
        weight=LAST_RESORT,
    ),
    Signature(
        "delegate-mount-refused",
        f"{_TOOL} mount error: mount operation failed:",
        weight=LAST_RESORT,
    ),
    Signature(
        "gpu-missing-from-procfs",
        "stat failed: /proc/driver/nvidia/gpus/",
        "mount operation failed: */proc/driver/nvidia/gpus/",
    ),
    Signature(
        "mig-capabilities-missing",
        "{stat failed|cap device attributes}: /proc/driver/nvidia/capabilities",
        "unable to open{| file for reading}: /proc/driver/nvidia-caps/mig-minors",
    ),
    Signature(
        "daemon-socket-missing", f"mount error: stat failed: */socket: {MISSING}", certain=False
    ),
    Signature(
        "device-node-missing driver-not-loaded",
        f"stat failed: /dev/nvidia{{#|N|ctl|-modeset|-caps/*}}: {MISSING}",
        f"mount error: stat failed: /dev/dxg: {MISSING}",
    ),
    Signature("device-node-invalid", "error: invalid device node:"),
    Signature(
        "rootless-needs-no-cgroups",
        "unable to find any existing device filters",
        f"bpf_prog_query(BPF_CGROUP_DEVICE) failed: {REFUSED}",
        "failed to add device rules: **{operation not permitted|permission denied}",
        "mount error: write error: *operation not permitted",
        "/devices.allow: {operation not permitted|permission denied|read-only file system}",
        certain=False,
    ),
    Signature(
        "device-filter-rejected rootless-needs-no-cgroups",
        "failed to add device rules: {|*:|*:*:|*:*:*:} load program: invalid argument",
        "unable to create new device filters program",
    ),
    Signature(
        "rootless-needs-no-cgroups device-cgroup-unreadable",
        "failed to add device rules",
        "mount error: write error: */devices.allow",
        weight=LAST_RESORT,
    ),
    Signature("image-link-escapes", "error: path error: * resolves outside of"),
    Signature("application-profile-invalid", "error: invalid application profile"),
]

_LDCONFIG = [
    Signature(
        "ldconfig-not-found ldconfig-failed",
        f"ldcache error: open failed: *: {MISSING}",
        certain=True,
    ),
    Signature(
        "ldconfig-failed",
        "ldcache error: process * failed with error code",
        "ldconfig{|.real} failed with error code",
    ),
    # Only the debug log says why ldconfig did not start.
    Signature(
        "ldconfig-sandbox-denied ldconfig-failed",
        "could not start /*ldconfig{|.real}: {mount operation|process confinement|resource limiting"
        "|syscall limiting|privilege change} failed",
    ),
    Signature("ldconfig-failed", "could not start /*ldconfig{|.real}:", "error running ldconfig"),
    Signature(
        "ldconfig-killed ldconfig-failed",
        "ldcache error: process * terminated with signal",
        certain=True,
    ),
    Signature(
        "ldconfig-sandbox-denied ldconfig-failed",
        "ldcache error: process creation failed",
        certain=True,
    ),
    Signature("ldconfig-failed", "ldcache error:", weight=LAST_RESORT),
]

SIGNATURES = [
    *_TOOL_ITSELF,
    *_INITIALIZATION,
    *_ARGUMENTS,
    *_CONTAINER,
    *_MOUNTS,
    *_LDCONFIG,
    Signature(
        "gpu-delegate-failed",
        f"{_TOOL} {{initialization|permission|input|container|detection|device"
        "|requirement|mount|ldcache} error:",
        "98-nvidia.sh exited with return code",
        weight=CATCH_ALL,
    ),
]

CLUES = [
    Clue("relatime,{|gid=#,}hidepid=", shifts={"proc-hidepid": 20}),
]
