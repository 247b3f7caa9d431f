"""Engines and runtimes adding GPUs to a container, by CDI or through NVIDIA's toolkit."""

from hpc_hook.diagnosis.errno_text import MISSING, REFUSED
from hpc_hook.diagnosis.signature import (
    CERTAIN,
    LAST_RESORT,
    LIKELY,
    NEXT_CAUSE,
    WARNING,
    Clue,
    Signature,
)

DRIVER_FILE = "{nvidia|libcuda|libnv|wsl/drivers}"
SOCKET = "nvidia-{persistenced|fabricmanager}/socket"
# What CDI has added since its version 0.3.0. Any other unknown field is a typing error.
NEWER_FIELD = (
    "{additionalGids|intelRdt|annotations|hostPath|type|netDevices|schemata|enableMonitoring}"
)

_CDI = [
    Signature(
        "cdi-spec-stale",
        "failed to stat CDI host device",
        f"{{cannot stat|error stat'ing file}} /*{DRIVER_FILE}*: {MISSING}",
        f"failed to fulfil mount request: open /*{DRIVER_FILE}*: {MISSING}",
        f"error mounting /*{DRIVER_FILE}* to rootfs at **{MISSING}",
        f"{{failed to stat|Error: statfs|mount source}} /*{DRIVER_FILE}*.so.#*{{|:}} {MISSING}",
        f"error executing hook /*{{nvidia-ctk|nvidia-cdi-hook}}: {MISSING}",
        f"fork/exec /{{usr|nix|opt|run}}/*{{nvidia-ctk|nvidia-cdi-hook}}: {MISSING}",
        "), host type mismatch (",
        "CDI device injection failed: failed to inject devices: failed to stat",
        certain=False,
    ),
    # Unless it logs at the level debug, podman says no more than this of a spec that is too new.
    Signature("cdi-device-unresolvable cdi-spec-too-new", "unresolvable CDI device"),
    Signature(
        "cdi-device-unresolvable",
        "failed to discover GPU vendor from CDI: no known GPU vendor found",
        certain=False,
    ),
    Signature(
        "cdi-spec-too-new cdi-device-unresolvable",
        f"failed to parse CDI Spec **unknown field {NEWER_FIELD}",
        f"failed to parse CDI Spec **field {NEWER_FIELD} not found in type",
        "CDI Spec: invalid version {|v}#.#.#",
        weight=CERTAIN + NEXT_CAUSE,  # It explains the message above, wherever that stands.
        certain=True,
    ),
    Signature(
        "cdi-spec-invalid cdi-device-unresolvable",
        "failed to {parse|load} CDI Spec",
        weight=WARNING,
    ),
    Signature(
        "toolkit-missing cdi-device-unresolvable",
        "failed to discover GPU vendor from CDI",
        "AMD CDI spec not found",
        weight=LIKELY,
    ),
    Signature(
        "engine-lacks-cdi",
        f"{{nvidia.com|amd.com|intel.com}}/gpu=*: {MISSING}",
        "{nvidia.com|amd.com|intel.com}/gpu=* is not an absolute path",
        "could not select device driver cdi",
        "{invalid device|bad format for device|bad mode specified}~nvidia.com/gpu=",
        certain=False,
    ),
]

_TOOLKIT = [
    Signature(
        "toolkit-missing",
        "could not select device driver {with|nvidia}",
        "{RuntimeClass|failed to find runtime handler} nvidia {not found|from runtime list}",
        "{unknown or invalid runtime name:|unknown runtime specified} nvidia",
        "no runtime for nvidia is configured",
        "RuntimeHandler nvidia not supported",
        "{default OCI runtime|requested OCI runtime} nvidia {not found|is not available}",
        "{Command not found:|failed to find} nvidia-container-cli",
        "couldn't find binary nvidia-container-cli",
        "failed to locate NVIDIA Container Runtime Hook",
        "error looking up volume plugin nvidia-docker",
        "nvidia-ctk: command not found",
        "nvidia-container-{runtime|runtime-hook|toolkit|cli}: "
        f"{{executable file not found|command not found|{MISSING}}}",
        certain=False,
    ),
    Signature(
        "gpu-delegate-failed rootless-needs-no-cgroups",
        # crun drops what a hook prints, so nothing better is in the log.
        "error executing hook /*nvidia-container-{toolkit|runtime-hook} (exit code:",
        weight=LIKELY,
    ),
    Signature(
        "gpu-delegate-failed toolkit-config-invalid",
        "nvidia-container-runtime did not terminate {successfully|sucessfully}",
        weight=LAST_RESORT,
    ),
    Signature(
        "toolkit-config-invalid",
        "error getting hook config",
        "couldn't open configuration file",
        "Invalid value for config option",
        weight=LIKELY,
    ),
    Signature(
        "gpu-request-invalid",
        "unknown driver capability:",
        "Unknown NVIDIA driver capability:",
        "unsupported capabilities found in",
        "cannot set both Count and DeviceIDs on device request",
    ),
    Signature(
        "cdi-hook-failed cdi-spec-stale",
        "error executing hook /*{nvidia-ctk|nvidia-cdi-hook} (exit code:",
        # The spec comes from a newer release than the program that runs its hooks.
        "No help topic for {enable-cuda-compat|disable-device-node-modification|create-soname}",
        weight=LIKELY,
    ),
    Signature(
        "persistenced-socket-no-mountpoint",
        f"{SOCKET}{{|:}} {{mount point does not exist|doesn't exist in container}}",
    ),
    Signature(
        "persistenced-socket-no-mountpoint cdi-spec-stale",
        f"{SOCKET}{{:|to rootfs at **}} {{{MISSING}|not a directory}}",
        weight=LIKELY,
    ),
    Signature(
        "daemon-socket-missing cdi-spec-stale",
        f"{{open|stat}} {{/var|}}/run/{SOCKET}: {MISSING}",
        weight=LIKELY + 5,
    ),
    Signature(
        "cdi-hook-failed driver-files-in-image",
        "failed to create link [*nvidia**{unexpected link target|file exists}",
        weight=LIKELY,
    ),
    Signature(
        "ldconfig-failed",
        "update-ldcache **failed: {exit status|signal}",
        "createContainer hook **ldconfig{|.real}: {Can't|Cannot|Renaming}",
        "error {mounting|bind mounting|reading} host ldconfig",
    ),
    Signature(
        "persistenced-socket-mount-denied",
        f"{SOCKET}{{:|to rootfs at **|at *:|to *:}} {REFUSED}",
    ),
    Signature(
        "persistenced-socket-exists",
        f"{SOCKET}{{:|to rootfs at **|at *:|to *:}} {{no such device or address|file exists}}",
    ),
]

SIGNATURES = [*_CDI, *_TOOLKIT]

CLUES: list[Clue] = []
