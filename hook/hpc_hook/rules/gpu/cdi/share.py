"""Keep CDI devices within the Slurm allocation, whether the hook or the engine adds them."""

from __future__ import annotations

from hpc_hook.edits import Edit
from hpc_hook.host import nvidia
from hpc_hook.job.slurm import Step
from hpc_hook.plan import Container, Finding, Host, Settings, Steps
from hpc_hook.rules.gpu import device_files, inventory
from hpc_hook.rules.gpu.causes import OTHER_GPUS_VISIBLE
from hpc_hook.rules.gpu.cdi import facts as cdi
from hpc_hook.rules.gpu.cdi.registry import DRIVER_ONLY, Registry
from hpc_hook.rules.gpu.delegate import is_nvidia_gpu
from hpc_hook.rules.gpu.inventory import Gpu


def narrow(
    container: Container,
    host: Host,
    settings: Settings,
    registry: Registry,
    asked: list[str],
    implied: bool,
) -> tuple[list[str], list[Finding | Edit]]:
    """The names that stand for those asked for, and what else confines the container to them."""
    if not Step(container.launcher).is_on_node:
        return asked, []
    from hpc_hook.rules.gpu.narrowing import ALL, Narrowing

    names: list[str] = []
    steps: list[Finding | Edit] = []
    for kind in dict.fromkeys(name.partition("=")[0] for name in asked):
        own = [name for name in asked if name.partition("=")[0] == kind]
        gpus = _of_kind(host, registry, kind)
        if gpus is None or not all("=" in name for name in own):
            names += own
            continue
        devices = (name.partition("=")[2] for name in own)
        ids = [device.removeprefix("gpu") for device in devices if device != DRIVER_ONLY]
        ids = ALL if "all" in ids else ids
        narrowing = Narrowing(container, host, settings, gpus)
        share = narrowing.share(ids, node_wide=True, implied=implied)
        chosen = own if share.ids == ids else _defined(registry, kind, share.ids, share.gpus or [])
        names += chosen or own
        if chosen:
            steps += share.steps
        elif not narrowing.is_enforced and len(share.ids) != len(gpus):
            evidence = f"no CDI spec names the job's GPUs one by one: {','.join(share.ids)}"
            steps.append(OTHER_GPUS_VISIBLE.finding("warning", evidence))
    return names, steps


def narrow_passed(container: Container, host: Host, settings: Settings) -> Steps:
    """Exchange the device files that the engine has put into the spec for the job's own."""
    from hpc_hook.rules.gpu.narrowing import ALL, Narrowing

    registry = Registry(host)
    kinds = (spec["kind"] for spec in registry.specs)
    kind = (
        "nvidia.com/gpu" if nvidia.gpus(host) else next((k for k in kinds if k[-4:] == "/gpu"), "")
    )
    gpus = _of_kind(host, registry, kind) or []
    if passed := inventory.passed(container, gpus):
        asked = ALL if passed == gpus else [gpu.index for gpu in passed]
        share = Narrowing(container, host, settings, gpus).share(asked, node_wide=True)
        yield from share.steps
        nodes = (node for gpu in share.gpus or () if gpu not in passed for node in gpu.nodes)
        yield from device_files.add(container, host, nodes, "a GPU that Slurm gave the job")


def _defined(registry: Registry, kind: str, ids: list[str], gpus: list[Gpu]) -> list[str]:
    """These GPUs' names under whichever of nvidia-ctk's three strategies the spec follows."""
    if not ids:
        return [f"{kind}={DRIVER_ONLY}"]
    indices = [gpu.index for gpu in gpus] or ids
    choices = (ids, indices, [f"gpu{index}" for index in indices])
    lists = ([f"{kind}={id}" for id in choice] for choice in choices)
    return next((names for names in lists if all(n in registry.owners for n in names)), [])


def _of_kind(host: Host, registry: Registry, kind: str) -> list[Gpu] | None:
    """The GPUs that Slurm counts, with all their device files. None for any other kind."""
    if kind and is_nvidia_gpu(kind):
        gpus = inventory.of_nvidia(host)
    elif kind.endswith("/gpu") and not nvidia.gpus(host):  # Or Slurm's indices are NVIDIA's.
        numbers = (name.removeprefix(f"{kind}=") for name in registry.owners)
        count = sum(number.isdecimal() for number in numbers)
        gpus = [inventory.Gpu(str(index), [], True) for index in range(count)]
        if not gpus:
            return None
    else:
        return None
    listed = [_nodes(registry, kind, gpu) for gpu in gpus]
    for gpu, nodes in zip(gpus, listed):
        own = [node for node in nodes if sum(node in others for others in listed) == 1]
        if not gpu.nodes:
            gpu.usable = all(cdi.nodes(host)[n]["usable"] for n in own if n in cdi.nodes(host))
        # The driver knows NVIDIA's own files better than a spec that may be stale.
        gpu.nodes += [node for node in own if not node.startswith("/dev/nvidia")]
    return gpus


def _nodes(registry: Registry, kind: str, gpu: Gpu) -> list[str]:
    names = _defined(registry, kind, inventory.ids_of([gpu]), [gpu])
    _, edits = registry.sections(names)[-1] if names else (None, {})
    return [cdi.source_of(node) for node in edits.get("deviceNodes", ())]
