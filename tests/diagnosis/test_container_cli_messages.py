"""The GPU rule reports the first finding for the tool's stderr, so that one must be right."""

import pytest

from hpc_hook.diagnosis.explain import explain_text

ROOT = "/srv/containers/job7"
GONE = "no such file or directory"
EPERM = "operation not permitted"
CREATE = f"mount error: file creation failed: {ROOT}"
START = "initialization error:"
STAT = "mount error: stat failed:"
MOUNT = "mount error: mount operation failed:"
NO_LIBRARY = "cannot open shared object file"
RULES = "mount error: failed to add device rules:"

FORMS = {
    "initialization error: nvml error: driver not loaded": "driver-not-loaded",
    "initialization error: nvml error: driver/library version mismatch": "driver-library-mismatch",
    "initialization error: nvml error: gpu requires reset": "gpu-needs-reset",
    "initialization error: nvml error: insufficient permissions": "device-permissions",
    "initialization error: load library failed: libnvidia-ml.so.1: cannot open shared object "
    f"file: {GONE}": "driver-library-not-found",
    "initialization error: driver rpc error: timed out": "driver-rpc-timeout",
    "initialization error: driver error: timed out": "driver-rpc-timeout",
    "initialization error: driver rpc error: failed to process request": "driver-rpc-failed",
    "initialization error: privilege change failed: invalid argument": "delegate-user-unmapped",
    "initialization error: nvcgo rpc service process creation failed: cannot allocate "
    "memory": "delegate-fork-refused",
    f"permission error: capability change failed: {EPERM}": "delegate-lacks-capabilities",
    "input error: invalid rootfs directory": "delegate-bad-rootfs",
    "input error: parse pid failed: invalid argument": "delegate-bad-pid",
    "input error: parse user/group failed: invalid argument": "delegate-unknown-user",
    "input error: too many requirements": "too-many-requirements",
    "unrecognized option '--cuda-compat-mode=ldconfig'": "toolkit-version-mismatch",
    "error parsing IMEX info: unsupported IMEX channel value: x": "imex-channels-invalid",
    f"container error: stat failed: {ROOT}/proc/311: {GONE}": "proc-not-mounted",
    f"container error: stat failed: /proc/311: {GONE}": "proc-hidepid",
    f"container error: open failed: /proc/311/root{ROOT}: {GONE}": "hook-after-pivot-root",
    "container error: cgroup subsystem devices not found": "device-cgroup-missing",
    "container error: failed to get device cgroup version: x": "device-cgroup-unreadable",
    "container error: failed to get device cgroup mount path: x": "device-cgroup-unreadable",
    "container error: failed to get device cgroup root path: x": "device-cgroup-unreadable",
    "container error: only one cuda-compat-mode can be specified at a "
    "time": "cuda-compat-mode-conflict",
    "detection error: nvml error: unknown error": "gpu-unhealthy",
    "detection error: nvml error: function not found": "driver-too-old",
    "detection error: environment variable PATH not found": "delegate-path-unset",
    f"detection error: open failed: /etc/ld.so.cache: {GONE}": "host-ldcache-stale",
    "device error: 9: unknown device": "unknown-gpu-device",
    "device error: 0:3: unknown device": "unknown-gpu-device",
    "device error: 00000000:3b:00.0: unknown device": "unknown-gpu-device",
    "device error: nvidia.com/gpu=1: unknown device": "unknown-gpu-device",
    "mig-config error: 3: unknown device": "mig-selection-invalid",
    "mig-monitor error: not supported": "mig-selection-invalid",
    "requirement error: unsatisfied condition: cuda>=13.1, please update your driver to a newer "
    "version, or use an earlier cuda container": "driver-too-old",
    "requirement error: unsatisfied condition: arch>=9.0": "gpu-requirement-unmet",
    "requirement error: unsatisfied condition: brand=tesla": "gpu-requirement-unmet",
    "requirement error: unsatisfied condition: cuda<11": "gpu-requirement-unmet",
    "requirement error: invalid expression": "gpu-requirement-invalid",
    f"{CREATE}/run/nvidia-persistenced/socket: no such device or "
    "address": "persistenced-socket-exists",
    f"{CREATE}/run/nvidia-fabricmanager/socket: no such device or "
    "address": "persistenced-socket-exists",
    f"{CREATE}/usr/lib64/libnvidia-ml.so.1: file exists": "driver-files-in-image",
    f"{CREATE}/usr/bin/nvidia-smi: read-only file system": "mount-point-unwritable",
    f"{CREATE}/usr/bin/nvidia-smi: permission denied": "mount-point-unwritable",
    f"{CREATE}/dev/nvidia-uvm-tools: {EPERM}": "device-node-unopenable",
    f"{CREATE}/dev/nvidia-uvm-tools: permission denied": "device-node-unopenable",
    f"{CREATE}/dev/nvidia-uvm-tools: {GONE}": "device-node-unopenable",
    f"mount error: mount operation failed: {ROOT}/run/nvidia-persistenced/socket: "
    f"{EPERM}": "persistenced-socket-mount-denied",
    f"mount error: mount operation failed: {ROOT}/proc/driver/nvidia: {GONE}": "proc-not-mounted",
    "mount error: stat failed: /proc/driver/nvidia/gpus/0000:3b:00.0: "
    f"{GONE}": "gpu-missing-from-procfs",
    f"mount error: stat failed: /dev/nvidia3: {GONE}": "device-node-missing",
    f"mount error: stat failed: /dev/nvidia-uvm: {GONE}": "uvm-device-missing",
    "mount error: invalid device node: /dev/nvidia3": "device-node-invalid",
    f"{RULES} unable to find any existing device filters attached to the cgroup: "
    f"bpf_prog_query(BPF_CGROUP_DEVICE) failed: {EPERM}": "rootless-needs-no-cgroups",
    f"{RULES} unable to generate new device filter program from existing programs: unable to "
    "create new device filters program: load program: invalid argument": "device-filter-rejected",
    f"mount error: namespace association failed: /proc/3/ns/mnt: {EPERM}": "namespace-entry-denied",
    f"mount error: path error: /usr/lib64 resolves outside of {ROOT}": "image-link-escapes",
    f"mount error: invalid application profile: {ROOT}/etc/x.conf": "application-profile-invalid",
    f"ldcache error: open failed: /sbin/ldconfig.real: {GONE}": "ldconfig-not-found",
    "ldcache error: process /sbin/ldconfig failed with error code: 127": "ldconfig-failed",
    "ldcache error: process /sbin/ldconfig terminated with signal 9": "ldconfig-killed",
    f"ldcache error: process creation failed: {EPERM}": "ldconfig-sandbox-denied",
    f"error while loading shared libraries: libcap.so.2: {NO_LIBRARY}": "delegate-library-missing",
    f"Error: libnvidia-container.so.0: {NO_LIBRARY}": "delegate-library-missing",
    f"{START} dlsym error: /lib/libnvidia-container-go.so.1: undefined": "toolkit-version-mismatch",
    f"{START} nvml error: gpu requires restart": "gpu-needs-reset",
    f"{START} nvml error: corrupted inforom": "gpu-unhealthy",
    f"{START} nvml error: insufficient external power": "gpu-unhealthy",
    f"{START} nvml error: insufficient memory": "delegate-out-of-resources",
    f"{START} nvml error: gpu access blocked by the operating system": "gpu-access-blocked",
    f"{START} nvcgo rpc error: timed out": "driver-rpc-failed",
    f"{START} driver rpc service registration failed": "driver-rpc-failed",
    f"{START} driver rpc service initialization failed: too many open "
    "files": "delegate-out-of-resources",
    f"{START} process creation failed: resource temporarily unavailable": "delegate-fork-refused",
    f"{START} change root failed: {EPERM}": "delegate-lacks-capabilities",
    f"{START} invalid map file: /proc/self/uid_map": "delegate-proc-unreadable",
    f"{START} open failed: /proc/sys/kernel/overflowuid: {GONE}": "delegate-proc-unreadable",
    "memory allocation failed: cannot allocate memory": "delegate-out-of-resources",
    "container error: invalid option: cuda-compat-mode=hook": "cuda-compat-mode-conflict",
    "container error: invalid mode of operation": "toolkit-version-mismatch",
    f"container error: file lookup failed: {ROOT}/etc/os-release: not a "
    "directory": "container-files-unreadable",
    "container error: path error: /usr/local/cuda: too many levels of symbolic "
    "links": "container-files-unreadable",
    "detection error: unsupported file format: /etc/ld.so.cache": "host-ldcache-stale",
    "detection error: elf section 0x6 missing: /lib/libGLX_nvidia.so.0": "driver-file-unusable",
    "detection error: open failed: /lib/libcuda.so.1: permission denied": "driver-file-unusable",
    "detection error: too many MIG devices": "driver-request-refused",
    "device error: all: error adding all GPU devices: exceeds maximum GPU device "
    "count": "driver-request-refused",
    "mount error: unable to open file for reading: /proc/driver/nvidia-caps/mig-minors: "
    f"{GONE}": "mig-capabilities-missing",
    f"{STAT} /dev/nvidia-caps/nvidia-cap12: {GONE}": "device-node-missing",
    f"{STAT} /dev/nvidia-caps-imex-channels/channel3: {GONE}": "imex-channels-invalid",
    f"{STAT} /run/nvidia-persistenced/socket: {GONE}": "daemon-socket-missing",
    f"{STAT} /usr/lib64/libcuda.so.550.54.15: {GONE}": "driver-file-unusable",
    f"{CREATE}/usr/bin/nvidia-smi: disk quota exceeded": "delegate-out-of-resources",
    f"{CREATE}/usr/bin/nvidia-smi: text file busy": "mount-point-blocked",
    f"{MOUNT} /usr/bin/nvidia-smi: {EPERM}": "delegate-mount-refused",
    f"{MOUNT} /usr/bin/nvidia-smi: no space left on device": "delegate-out-of-resources",
    f"{MOUNT} /proc/driver/nvidia/gpus/0000:10:00.0: {GONE}": "gpu-missing-from-procfs",
    "permission error: open failed: /proc/sys/kernel/cap_last_cap: "
    f"{GONE}": "delegate-proc-unreadable",
    "mount error: something that no release has said yet": "gpu-delegate-failed",
}


@pytest.mark.parametrize(("form", "cause"), FORMS.items())
def test_each_message_form_gives_its_cause_first_with_the_tools_own_words(form, cause):
    line = f"nvidia-container-cli: {form}"
    first = explain_text(line + "\n")[0]
    assert (first.id, first.severity, first.evidence) == (cause, "error", [line])


def test_the_general_cause_is_left_out_once_a_particular_one_is_known():
    findings = explain_text("nvidia-container-cli: device error: 9: unknown device")
    assert [finding.id for finding in findings] == ["unknown-gpu-device"]
