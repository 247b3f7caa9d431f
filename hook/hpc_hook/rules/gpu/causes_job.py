"""GPUs as the job's own programs meet them."""

from hpc_hook.findings import Cause

DRIVER_CAPABILITY_MISSING = Cause(
    "driver-capability-missing",
    "the container did not get the part of NVIDIA's driver that the program needs",
    "(user) set NVIDIA_DRIVER_CAPABILITIES=all in the container; (admin) install the driver's "
    "video and graphics libraries on the node",
)
DRIVER_LIBRARY_NOT_IN_CACHE = Cause(
    "driver-library-not-in-cache",
    "the driver's libraries are in the container, but not in its linker's cache",
    "(user) run `ldconfig FOLDER` in the container first, with the folder of libcuda.so.1, or set "
    "TRITON_LIBCUDA_PATH to that folder",
)
GPU_ARCHITECTURE_UNSUPPORTED = Cause(
    "gpu-architecture-unsupported",
    "the image's software has no code for this model of GPU",
    "(user) use an image built for the GPU's architecture, which `nvidia-smi "
    "--query-gpu=compute_cap --format=csv` or `rocminfo` shows",
)
GPU_PEERS_HIDDEN = Cause(
    "gpu-peers-hidden",
    "ranks on one node cannot see each other's GPUs, which sharing GPU memory needs",
    "(user) give every rank all of the job's GPUs: `--gpus-per-node` in place of "
    "`--gpus-per-task`, or `--gpu-bind=none`",
)
IMEX_CHANNEL_MISSING = Cause(
    "imex-channel-missing",
    "the container has no IMEX channel, which sharing GPU memory over NVLink fabric needs",
    "(user) set NVIDIA_IMEX_CHANNELS=0; (admin) create /dev/nvidia-caps-imex-channels/channel0 "
    "and run nvidia-imex",
)
AMD_DRIVER_NOT_LOADED = Cause(
    "amd-driver-not-loaded",
    "AMD's kernel module is not loaded",
    "(admin) run `modprobe amdgpu`; if that fails, install amdgpu-dkms for the running kernel",
)
NVIDIA_HOOK_IN_CDI_MODE = Cause(
    "nvidia-hook-in-cdi-mode",
    "the toolkit is set to a mode in which NVIDIA's hook does not serve `--gpus`",
    "(user) add `--runtime=nvidia`, or use `--device nvidia.com/gpu=all` in place of `--gpus`",
)
