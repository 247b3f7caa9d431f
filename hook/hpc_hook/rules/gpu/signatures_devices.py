"""GPUs that a working driver cannot reach, as CUDA, NVML and frameworks report them."""

from hpc_hook.diagnosis.errno_text import ANY_DENIED, ANY_MISSING, ANY_NOT_PERMITTED, MISSING
from hpc_hook.diagnosis.ordinary import RANK_DIED
from hpc_hook.diagnosis.signature import (
    HINT,
    LAST_RESORT,
    LIKELY,
    SYMPTOM,
    WARNING,
    Clue,
    Signature,
)
from hpc_hook.rules.gpu.cuda_text import NVML_INIT, numbered

DEVICE_NODE = "/dev/nvidia{ctl|#|-uvm|-modeset|-caps/*}"
# What may stand between a path and its error, in a message or in strace's output.
FAILED = "{:|(|):|failed:|failed (|, ~) = -1}"


SIGNATURES = [
    Signature(
        "no-cgroups-on-rootful systemd-reload-revokes-gpu gpu-unhealthy",
        f"{NVML_INIT} {{unknown error|ERROR_UNKNOWN}}",
        "NVMLError_Unknown: Unknown Error",
        weight=LIKELY,
    ),
    Signature(
        "no-cgroups-on-rootful systemd-reload-revokes-gpu",
        "GPU access blocked by the operating system",
        f"{DEVICE_NODE}{FAILED} {ANY_NOT_PERMITTED}",
        weight=LIKELY,
    ),
    # The device cgroup refuses a process that had already found the GPU.
    Signature(
        "systemd-reload-revokes-gpu no-cgroups-on-rootful",
        "failed to get device context 800",
        "cuCtxCreate(~CUDA_ERROR_NOT_PERMITTED",
        weight=LIKELY,
    ),
    Signature(
        "unknown-gpu-device",
        "failed to get device handle from {UUID|index}~{Not Found|Invalid Argument}",
        "identifier is not a valid UUID or index",
        "nvidia-docker ~Error: invalid device:",
        certain=False,
    ),
    Signature(
        "device-permissions device-group-missing",
        f"{NVML_INIT} {{insufficient permissions|ERROR_NO_PERMISSION}}",
        "NVMLError_NoPermission",
        f"{DEVICE_NODE}{FAILED} {ANY_DENIED}",
        "NvRmMemInitNvmap failed with Permission denied",
        "comm=nvidia-smi name=**scontext=system_u:system_r:container_t",
        certain=False,
    ),
    Signature(
        "gpu-not-passed slurm-devices-not-constrained systemd-reload-revokes-gpu driver-not-loaded",
        "no CUDA-capable device is detected",
        "cudaErrorNoDevice",
        "CUDA_ERROR_NO_DEVICE",
        "No CUDA GPUs are available",
        "no NVIDIA GPU device is present",
        *numbered(100),
        weight=LIKELY,
    ),
    Signature(
        "gpu-not-passed toolkit-missing driver-not-loaded",
        "Found no NVIDIA driver on your system",
        "nvidia-smi: {command |}not found",
        "nvidia-smi: executable file not found",
        "executable file nvidia-smi not found",
        weight=LIKELY,
    ),
    Signature(
        "gpu-not-passed driver-too-old uvm-device-missing",
        "Failed to infer device type",
        "Attempting to deserialize object on a CUDA device",
        "ProcessGroupNCCL is only supported with GPUs",
        "No supported gpu backend found",
        "CUDA driver initialization failed, you might not have a CUDA gpu",
        "torch.cuda.is_available() should be True but is False",
        "Torch is not able to use GPU",
        weight=LAST_RESORT,
    ),
    # These programs go on without a GPU.
    Signature(
        "gpu-not-passed systemd-reload-revokes-gpu",
        "no compatible GPUs were discovered",
        "No GPU/TPU found, falling back to CPU",
        "no supported devices found for platform CUDA",
        "vLLM is running on UnspecifiedPlatform",
        weight=WARNING,
    ),
    Signature(
        "gpu-not-passed toolkit-missing", "The NVIDIA Driver was not detected", weight=WARNING
    ),
    Signature(
        "uvm-device-missing",
        f"/dev/nvidia-uvm{{|-tools}}{FAILED} {ANY_MISSING}",
        "/dev/nvidia-uvm{|-tools}{|:} {no such device|not a device node|does not exist|not found}",
        "Could not load UVM kernel module",
        "{could not insert|failed to load kernel module} nvidia{_|-}uvm",
        "Module nvidia{_|-}uvm not found",
        certain=False,
    ),
    # enroot says this on nodes without any driver too, before the message that tells which it is.
    Signature(
        "uvm-device-missing driver-not-loaded", "module nvidia_uvm is not loaded", weight=WARNING
    ),
    Signature(
        "uvm-device-missing gpu-unhealthy",
        "CUDA unknown error - this may be due to an incorrectly set up environment",
        "CUDA initialization: CUDA unknown error",
        "{call to cuInit|cuInit results in|cuInit(0) failed|cuInit failed}~CUDA_ERROR_UNKNOWN",
        "failed call to cuInit: UNKNOWN ERROR (999)",
        "{failed to initialize CUDA|cudaGetDeviceCount failed}: unknown error",
        "{cudaGetDeviceCount returned|cuInit failed:|cuInit err:|driver library init failure:} 999",
        "{cudaGetDeviceCount|cuda initialization failure}~{error 999|error: 999|cudaErrorUnknown}",
        "{cudart init failure: 999|CUDA failed to initialize **(error 999)}",
        "cudaGetDeviceCount returned 30",
        "cudaGetDeviceCount() failed. Status: unknown error",
        "CUDA failure 999: unknown error **expr=cuda{GetDeviceCount|SetDevice}",
        "cuda runtime error ({30|999}) : unknown error at *THCGeneral",
        weight=LIKELY,
    ),
    Signature(
        "device-node-missing driver-not-loaded",
        f"{{stat|custom device|cannot access}} /dev/nvidia{{ctl|#|-modeset}}: {MISSING}",
        weight=LIKELY,
    ),
    Signature(
        "gpu-unhealthy",
        "Unable to determine the device handle for GPU",
        "has fallen off the bus",
        "NVMLError_GpuIsLost",
        "RmInitAdapter failed",
        certain=False,
    ),
    Signature(
        "gpu-needs-reset",
        "NVML_ERROR_RESET_REQUIRED",
        "GPU requires reset",
        "uncorrectable ECC error encountered",
        certain=False,
    ),
    Signature(
        "fabric-manager-not-running gpu-needs-reset",
        "Failed to bind NVLink SHARP (NVLS) Multicast memory",
        "transport/nvls.cc:# NCCL WARN Cuda failure {1|401}",
        weight=LIKELY,
    ),
    Signature(
        "slurm-devices-not-constrained",
        "Duplicate GPU detected",
        "invalid device ordinal",
        "{devices are|is/are} busy or unavailable",
        weight=SYMPTOM,
    ),
    Signature(
        "gpu-not-passed driver-library-mismatch",
        "Failed to initialize NVML",
        "Can't initialize NVML",
        "Unexpected error from cudaGetDeviceCount",
        "failed call to cuInit",
        "CUDA failed to initialize",
        "failed to initialize CUDA",
        weight=HINT,
        unless=RANK_DIED,
    ),
    Signature(
        "gpu-not-passed driver-too-old",
        "{No GPUs detected|No GPU detected|No GPUs found|No GPU was found|No GPUs available}",
        "No CUDA devices",
        "No CUDA runtime is found",
        "CUDA is not available",
        "could not find cuda drivers",
        "{No devices were found|clGetPlatformIDs failed|CL_PLATFORM_NOT_FOUND_KHR}",
        weight=HINT,
    ),
]

CLUES = [
    # The GPU worked earlier in the same container, so it was taken away.
    Clue(
        "GPU 0: {NVIDIA|Tesla V|Tesla T|Tesla P|Quadro|GeForce} *(UUID: GPU-",
        "Volatile Uncorr. ECC",
        "systemctl daemon-reload",
        "systemd[1]: Reloading",
        shifts={"systemd-reload-revokes-gpu": 25},
    ),
    # A container that never got a GPU lacks the libraries too, and fails before these calls.
    Clue(
        "Can't initialize NVML",
        "cu->cuInit(0) failed",
        shifts={"systemd-reload-revokes-gpu": 15},
    ),
    Clue("no-cgroups = true", shifts={"no-cgroups-on-rootful": 30}),
    Clue("ConstrainDevices=no", shifts={"slurm-devices-not-constrained": 40}),
    Clue("ConstrainDevices=yes", shifts={"slurm-devices-not-constrained": -50}),
    Clue(
        "kernel driver does not appear to be running on this host", shifts={"driver-not-loaded": 35}
    ),
    Clue("The NVIDIA Driver was not detected", shifts={"gpu-not-passed": 20}),
]
