"""What ROCm, CUDA programs and communication libraries say of the GPUs that they were given."""

from hpc_hook.diagnosis.errno_text import ANY_DENIED, ANY_MISSING, ANY_NOT_PERMITTED
from hpc_hook.diagnosis.ordinary import RANK_DIED
from hpc_hook.diagnosis.signature import (
    GENERAL,
    HINT,
    LAST_RESORT,
    LIKELY,
    WARNING,
    Clue,
    Signature,
)

_AMD = [
    Signature(
        "device-group-missing device-permissions",
        f"open /dev/{{kfd|dri/renderD#}}{{| read-write}}: {ANY_DENIED}",
        "is not member of {video|render} group",
        weight=LIKELY + 20,
    ),
    Signature(
        "gpu-not-passed amd-driver-not-loaded",
        f"open /dev/kfd{{| read-write}}: {ANY_MISSING}",
        f"open /dev/kfd{{| read-write}}: {ANY_NOT_PERMITTED}",
        weight=LIKELY + 10,
    ),
    Signature(
        "amd-driver-not-loaded gpu-not-passed",
        f"{{custom device|Error: stat}} /dev/kfd: {ANY_MISSING}",
        "Driver not initialized (amdgpu not found in modules)",
        weight=LIKELY,
    ),
    Signature(
        "amd-driver-not-loaded gpu-not-passed",
        "ROCk module is NOT loaded",
        weight=LIKELY,
        # Old releases ask lsmod, which few images have.
        unless=Clue("lsmod: not found"),
    ),
    Signature(
        "amd-driver-not-loaded device-group-missing",
        "/dev/kfd read-write: {Invalid argument|Bad address|Cannot allocate|Resource|No such dev}",
        "ROCk module is NOT live",
        weight=LIKELY,
    ),
    Signature(
        "gpu-not-passed device-group-missing amd-driver-not-loaded",
        "no ROCm-capable device is detected",
        "No HIP GPUs are available",
        "{hipErrorNoDevice|HIP_ERROR_NoDevice}",
        "Could not initialize Tensile host: No devices found",
        weight=LIKELY,
    ),
    Signature(
        "device-group-missing gpu-not-passed",
        "{hsa api call failure|hsa_init failed}**{HSA_STATUS_ERROR_OUT_OF_RESOURCES|4104|1008}",
        weight=LIKELY,
    ),
]

SIGNATURES = [
    *_AMD,
    Signature(
        "gpu-architecture-unsupported",
        "no kernel image is available for execution",
        "hipErrorNoBinaryForGpu: {Unable|Coudn't}",
        "{HIP error|CUDA error|ROCm error}: invalid device function",
        "rocBLAS error: Cannot read *TensileLibrary",
        "is not compatible with the current PyTorch installation",
        "device kernel image is invalid",
        "{CUDA capability|compute capability} {|sm_}#~{is not supported|is not compatible}",
        "is not compatible with compile time compute cap",
        "CUDA_ERROR_NO_BINARY_FOR_GPU",
        "cudaErrorNoKernelImageForDevice",
        "hipErrorInvalidDeviceFunction",
        "Unsupported gpu architecture compute_",
        "is not defined for option gpu-name",
        weight=LIKELY,
    ),
    Signature(
        "driver-capability-missing",
        "Cannot load {libnvcuvid|libnvidia-encode}.so",
        "{libnvcuvid|libnvidia-encode|libnvoptix|libEGL_nvidia|libGLX_nvidia}.so.#: cannot open",
        "{ERROR_INCOMPATIBLE_DRIVER|ErrorIncompatibleDriver}",
        "OPTIX_ERROR_LIBRARY_NOT_FOUND",
        weight=LIKELY,
    ),
    Signature(
        "driver-capability-missing",
        "Could not initialize EGL",
        "Failed to initialize EGL",
        "Unable to initialize EGL",
        "eglInitialize failed",
        "baseOperation = eglInitialize",
        "Cannot initialize a {headless EGL|EGL device} display",
        "unable to find {CUDA|EGL} device # among # EGL devices",
        "{NvEncodeAPIGetMaxSupportedVersion|cuvidCreateVideoParser}(*) returned error -",
        "{vkCreateInstance failed|vkEnumeratePhysicalDevices failed|Cannot create Vulkan instance}",
        weight=GENERAL,
    ),
    Signature(
        "gpu-architecture-unsupported",
        "minimum required Cuda capability is",
        "CUDA GPU is too old",
        "no longer supports this GPU because it is too old",
        "not yet supported in this version of the container",
        "No supported GPU(s) detected to run this container",
        "amdgpu is not supported",
        weight=WARNING,
    ),
    # nvidia-smi has come without libcuda.
    Signature("driver-capability-missing", "CUDA Version: N/A", weight=WARNING),
    Signature("nvidia-hook-in-cdi-mode", "invoking the NVIDIA Container Runtime Hook directly"),
    Signature(
        "driver-library-not-in-cache driver-library-not-found gpu-not-passed",
        "libcuda.so cannot found",
        "cannot find -lcuda{:|collect2|/usr/bin/ld}",
        weight=LIKELY,
    ),
    Signature(
        "imex-channel-missing",
        "cuMemCreate~{operation not permitted|CUDA_ERROR_NOT_PERMITTED}",
        "MNNVL{| (cliqueSize #)} is available but not {working|supported} on this system",
        weight=LIKELY,
    ),
    Signature(
        "gpu-peers-hidden ranks-in-separate-pid-namespaces",
        "{cuIpcOpenMemHandle|cudaIpcOpenMemHandle|hipIpcOpenMemHandle}~invalid",
        "call to cuIpcOpenMemHandle failed",
        "failed to open CUDA IPC handle",
        "cuMemImportFromShareableHandle~{failure 101|invalid device ordinal}",
        "nvmlDeviceGetHandleByPciBusId() failed: Not Found",
        "transport/p2p.cc:# NCCL WARN Cuda failure {101|invalid device ordinal}",
        weight=LIKELY,
    ),
    Signature(
        "device-group-missing gpu-not-passed",
        "hipErrorInvalidDevice{(|:}",
        "{hsa_init failed|hsa api call failure|HSA_STATUS_ERROR_OUT_OF_RESOURCES}",
        weight=LAST_RESORT,
        unless=RANK_DIED,
    ),
    Signature(
        "driver-too-old gpu-peers-hidden",
        "{ncclUnhandledCudaError|unhandled cuda error}",
        weight=HINT,
        unless=RANK_DIED,
    ),
    Signature(
        "gpu-architecture-unsupported",
        "{compute capability|CUDA capability|gpu architecture}~{not supported|unsupported|too old}",
        "{unsupported|does not support|requires a GPU with|requires} {compute capability"
        "|gpu architecture}",
        weight=HINT,
    ),
    Signature(
        "device-group-missing",
        "/dev/dri/renderD#: Permission denied",
        "/dev/dri/card#: Permission denied",
        weight=WARNING,
    ),
]

CLUES: list[Clue] = []
