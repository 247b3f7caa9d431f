"""GPU requests and injectors"""

from hpc_hook.findings import Cause

GPUS_NARROWED = Cause(
    "gpus-narrowed",
    "the container gets the GPUs that Slurm gave its job, and not those that it asked for",
    "(user) ask Slurm for the GPUs that the job needs, as with --gres=gpu:1",
)
OTHER_GPUS_VISIBLE = Cause(
    "other-gpus-visible",
    "the container may be able to open other jobs' GPUs, as it could not be safely kept from them",
    "(admin) set ConstrainDevices=yes in Slurm's cgroup.conf",
)
NO_GPU_ON_NODE = Cause(
    "no-gpu-on-node",
    "this node has no NVIDIA GPU or driver, so the container starts without GPUs",
    "(user) run on a GPU node, or set NVIDIA_VISIBLE_DEVICES=void if the job needs none",
)
GPU_REQUEST_INVALID = Cause(
    "gpu-request-invalid",
    "the container's NVIDIA variables ask for something that cannot be granted",
    "(user) correct or unset the variable",
)
TOOLKIT_CONFIG_INVALID = Cause(
    "toolkit-config-invalid",
    "the NVIDIA toolkit's config.toml cannot be used",
    "(admin) correct /etc/nvidia-container-runtime/config.toml",
)
SECOND_INJECTOR = Cause(
    "second-injector",
    "another hook adds the GPUs, so hpc-hook only repairs and checks",
    "(admin) nothing, if the site relies on that hook; otherwise remove it and run `hpc-hook "
    "install` again. (user) remove any copy of NVIDIA's hook from your own hooks folder",
)
GPU_DELEGATE_TIMEOUT = Cause(
    "gpu-delegate-timeout",
    "the GPU tool did not finish in time",
    "(admin) check the GPUs with nvidia-smi and dmesg, and run nvidia-persistenced; a healthy but "
    "slow node needs a higher rules.gpu.timeout",
)
