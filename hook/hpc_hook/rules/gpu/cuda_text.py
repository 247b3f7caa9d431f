"""How programs lead up to NVML's reason, and to CUDA's error number."""

NVML_INIT = (
    "{initialize NVML|init NVML|nvmlInit_v2() failed|nvmlInit_v2 failed|nvmlInit() failed"
    "|NVML init failed|Error: nvml:|NVML library; err}{|:}"
)
CUDA_CALL = (
    "{cudaGetDeviceCount|cuInit failed|cuInit returned|cuInit error|cuInit(0) failed|CUDA failure"
    "|CUDA runtime error|CUDA driver error|driver library init failure|CUDA initialization failure"
    "|cudaGetDeviceProperties}"
    "{|()}{|returned|failed|with}{|error|status}{|code}{|:|=|(}"
)


def numbered(code: int) -> tuple[str, str]:
    """Give the ways in which programs print a CUDA error by its number."""
    return f"{CUDA_CALL} {code}", f"{{CUDA error|CUDA error:|CUDA error code|cuInit err:}} {code}"
