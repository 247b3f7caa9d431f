"""Which containers the hook acts on. The guard's quick test must let all of these through."""

from __future__ import annotations

from hpc_hook.base.data import dig
from hpc_hook.base.variables import is_on
from hpc_hook.host import Host, toolkit
from hpc_hook.job.container import Container
from hpc_hook.job.gpu_variables import NVIDIA_VOLUMES, requested_devices
from hpc_hook.job.slurm import Step

_GPU_NODES = ("/dev/nvidia", "/dev/kfd")
_STEP_VARIABLES = ("SLURM_STEP_ID", "SLURM_STEPID", "PMIX_NAMESPACE", "PMIX_RANK", "PMI_FD")
_SANDBOX_ANNOTATIONS = ("io.kubernetes.cri.container-type", "io.kubernetes.cri-o.ContainerType")


def concerns(container: Container, host: Host) -> bool:
    """Whether the container asks for something that the rules look after."""
    return (
        any(name in container.launcher for name in _STEP_VARIABLES)
        or bool(Step(container.launcher).gpus)
        or is_on(container.launcher.get("HPC_HOOK"))
        or is_on(container.env.get("HPC_HOOK"))
        or asks_for_gpu(container, host)
    )


def is_sandbox(container: Container) -> bool:
    """Whether it only holds a pod's namespaces."""
    if any(container.annotations.get(key) == "sandbox" for key in _SANDBOX_ANNOTATIONS):
        return True
    # podman marks a pod's first container only by what it runs.
    idles = dig(container.spec, "process", "args") in (["/catatonit", "-P"], ["/pause"])
    return idles and requested_devices(container, {}) is None


def asks_for_gpu(container: Container, host: Host) -> bool:
    """Whether it asks for any vendor's GPU: by variable, CDI, `--gpus` or device files."""
    paths = [*container.devices, *(mount.destination for mount in container.mounts)]
    return (
        any(path.startswith((*_GPU_NODES, NVIDIA_VOLUMES)) for path in paths)
        or any(key.startswith("cdi.k8s.io/") for key in container.annotations)
        or bool(container.launcher.get("HPC_HOOK_DEVICES"))
        or container.env.get("AMD_VISIBLE_DEVICES", "") not in ("", "void", "none")
        or requested_devices(container, toolkit.config(host)) is not None
    )
