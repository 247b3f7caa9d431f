"""The NVIDIA driver and its libraries, as CUDA, NVML and frameworks complain of them."""

from hpc_hook.diagnosis.errno_text import MISSING
from hpc_hook.diagnosis.signature import HINT, LIKELY, WARNING, Clue, Signature
from hpc_hook.rules.gpu.cuda_text import NVML_INIT, numbered

DRIVER_LIBRARY = "{libcuda.so|libcuda.so.1|libnvidia-ml.so|libnvidia-ml.so.1}"

SIGNATURES = [
    Signature("driver-library-mismatch", "nvml error: driver/library version mismatch"),
    Signature(
        "driver-library-mismatch libcuda-driver-mismatch",
        "driver/library version mismatch",
        "LIB_RM_VERSION_MISMATCH",
        "NVMLError_LibRmVersionMismatch",
        "NVML{/RM|} version mismatch",
        "NVRM: API mismatch:",
        "does not match DSO version",
    ),
    Signature(
        "driver-not-loaded",
        "couldn't communicate with the NVIDIA driver",
        f"{NVML_INIT} driver not loaded",
        "NVMLError_DriverNotLoaded",
        "ERROR_DRIVER_NOT_LOADED",
        "NVIDIA {driver|kernel module} {is|} not loaded",
        "Module nvidia not found",
        "could not insert {nvidia|nvidia_#|nvidia_current}:",
        "NVIDIA kernel module missing",
        f"cat: /proc/driver/nvidia/version: {MISSING}",
        "Unable to load the kernel module nvidia.ko",
        certain=False,
    ),
    # An image may have an nvidia-smi of its own.
    Signature(
        "driver-library-not-found gpu-not-passed ldconfig-failed driver-files-in-image",
        "couldn't find libnvidia-ml.so",
        weight=LIKELY,
    ),
    Signature(
        "driver-library-not-found",
        "failed to locate libraries for driver version",
        "failed to locate libcuda.so",
        weight=LIKELY,
    ),
    Signature(
        "driver-library-not-found gpu-not-passed toolkit-missing",
        "CUDA driver library cannot be found",
        "NVML Shared Library Not Found",
        "{NVML_|NVML:}ERROR_LIBRARY_NOT_FOUND",
        "NVMLError_LibraryNotFound",
        "Could not find any nv {libraries|files} on this host",
        "Cannot load libcuda.so.1",
        weight=LIKELY,
    ),
    Signature(
        "driver-library-not-found gpu-not-passed toolkit-missing",
        f"{DRIVER_LIBRARY}: cannot open shared object",
        weight=LIKELY,
        # TensorFlow tries the library on every machine, and goes on without it.
        unless=Clue("Could not {load dynamic|dlopen} library", "NCCL INFO Failed to open lib"),
    ),
    # NVIDIA's Kubernetes services, which get the library only from the toolkit's runtime.
    Signature(
        "toolkit-missing driver-library-not-found",
        "could not load NVML{ library|:}",
        "Incompatible strategy detected auto",
        "did you configure the NVIDIA Container Toolkit",
        f"{NVML_INIT} ERROR_LIBRARY_NOT_FOUND",
        weight=LIKELY + 5,
    ),
    Signature(
        "driver-files-in-image",
        f"{DRIVER_LIBRARY}{{|.#*}}: {{file too short|file not recognized: File truncated}}",
        "unable to make backup link of './usr/*{nvidia|cuda}*: Invalid cross-device link",
        certain=False,
    ),
    # The mount points of another driver version, kept by an image that was built with GPUs.
    Signature(
        "driver-files-in-image",
        "{libcuda.so.|libnvidia-ml.so.}#* is empty, not checked",
        weight=WARNING,
    ),
    Signature(
        "libcuda-driver-mismatch",
        "CUDA driver is a stub library",
        "CUDA_ERROR_STUB_LIBRARY",
        "cudaErrorStubLibrary",
        "stubs/{libcuda|libnvidia-ml}.so{|.1}: undefined symbol",
        "You should always run with libnvidia-ml.so that is installed with your",
        certain=False,
    ),
    Signature(
        "libcuda-driver-mismatch driver-library-mismatch",
        "unsupported display driver",
        "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
        "cudaErrorSystemDriverMismatch",
        *numbered(803),
    ),
    Signature(
        "cuda-compat-unsupported-hw driver-library-mismatch driver-too-old",
        "forward compatibility was attempted",
        "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "cudaErrorCompatNotSupportedOnDevice",
        *numbered(804),
    ),
    Signature(
        "driver-too-old",
        "compatibility mode is UNAVAILABLE",
        "Driver does not support the required nvenc API version",
        "minimum required Nvidia driver for nvenc is",
        "unsupported CUDA version: driver",
        certain=False,
    ),
    Signature("driver-too-old", "NVIDIA driver on your system is too old"),
    Signature(
        "driver-too-old gpu-not-passed",
        "driver version is insufficient",
        "cudaErrorInsufficientDriver",
        "CUDA_ERROR_INSUFFICIENT_DRIVER",
        *numbered(35),
        weight=LIKELY,
    ),
    Signature(
        "driver-too-old",
        "PTX was compiled with an unsupported toolchain",
        "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        "cudaErrorUnsupportedPtxVersion",
        "API call is not supported in the installed CUDA driver",
        "usually caused by stale driver version",
        "NVMLError_FunctionNotFound",
        weight=LIKELY,
    ),
    Signature(
        "driver-too-old",
        "undefined symbol: nvmlDevice",
        "libcuda.so.1: undefined symbol: cu",
        weight=LIKELY,
        unless=Clue("ld.lld: error: undefined symbol"),
    ),
    Signature(
        "fabric-manager-not-running",
        "system not yet initialized",
        unless=Clue("{sub|plugin|file|logging|event|type}system not yet initialized"),
        certain=False,
    ),
    Signature(
        "fabric-manager-not-running",
        "CUDA_ERROR_SYSTEM_NOT_READY",
        "cudaErrorSystemNotReady",
        *numbered(802),
        "call to cuInit: UNKNOWN ERROR (802)",
        "fabric manager NVIDIA GPU driver interface version * match with driver version",
        certain=False,
    ),
    Signature(
        "fabric-manager-not-running",
        "Failed to start {NVIDIA fabric manager|nvidia-fabricmanager}",
        "nvidia-fabricmanager.service{ failed|: Failed|: Control process exited}",
        # Its way of saying that the node has no NVSwitch.
        unless=Clue("NV_WARN_NOTHING_TO_DO"),
        certain=False,
    ),
    Signature("fabric-manager-not-running", "Fabric State : In Progress", weight=WARNING),
    Signature(
        "driver-too-old",
        "{NVIDIA driver|driver version}~{too old|is insufficient|or newer|or later is req}",
        "{update|upgrade} your {NVIDIA |GPU |CUDA |}driver",
        weight=HINT,
    ),
]

CLUES: list[Clue] = []
