"""Turn a request for GPUs into one that stays within the job's Slurm allocation."""

from __future__ import annotations

from hpc_hook.base.hints import Any
from hpc_hook.base.variables import items
from hpc_hook.edits import Edit, SetEnv
from hpc_hook.host import nvidia
from hpc_hook.job.gpu_variables import VISIBLE_DEVICES, volume_requests
from hpc_hook.plan import Container, Finding, Host, Settings, Steps
from hpc_hook.rules.gpu import confinement, delegate, inventory
from hpc_hook.rules.gpu.allocation import Allocation, Unknown
from hpc_hook.rules.gpu.causes import GPUS_NARROWED, OTHER_GPUS_VISIBLE
from hpc_hook.rules.gpu.inventory import Gpu

ALL = ["all"]


class Share:
    """What to ask the delegate for, and the steps that keep other jobs' GPUs out of reach."""

    def __init__(self, ids: list[str], gpus: list[Gpu] | None = None) -> None:
        self.ids = ids
        self.gpus = gpus  # None where the ids stay as asked, or name MIG instances.
        self.steps: list[Finding | Edit] = []


class Narrowing:
    """Keeps one container's requests within its allocation.

    `gpus` are the node's GPUs of the vendor that is asked for.
    """

    def __init__(
        self, container: Container, host: Host, settings: Settings, gpus: list[Gpu]
    ) -> None:
        self.container = container
        self.host = host
        self.level = settings.level
        self.gpus = gpus
        self.allocation = Allocation(container, host)
        self.applies = settings.options["follow_allocation"] and self.allocation.applies()
        # Under ConstrainDevices the kernel does the hiding, and Slurm the renumbering.
        self.is_enforced = not all(gpu.usable for gpu in gpus)

    def share(self, asked: list[str], node_wide: bool = False, implied: bool = False) -> Share:
        """Decide what the container gets for these ids.

        `node_wide` says that indices count every GPU, as in CDI, not only those that open.
        """
        if not self.applies:
            return Share(asked)
        try:
            share = self._share(asked, node_wide)
        except Unknown as reason:
            # A container that asked for nothing is not handed GPUs that may be another job's.
            is_shown = self.is_enforced or self.container.host_path("/dev")
            share = Share([] if implied and not is_shown else asked)
            if not self.is_enforced:
                share.steps.append(OTHER_GPUS_VISIBLE.finding("warning", str(reason)))
        if share.ids != asked and not implied:
            share.steps.insert(0, _narrowed(asked, share.ids, self.is_enforced))
            if self.container.env.get(VISIBLE_DEVICES, "void") != "void":
                value = {VISIBLE_DEVICES: ",".join(share.ids) or "none"}
                share.steps.append(SetEnv(value, "name the job's GPUs"))
        return share

    def _share(self, asked: list[str], node_wide: bool) -> Share:
        if self.is_enforced:
            share = self._beside_cgroup(asked, node_wide)
            # An engine that runs as root gives the container a cgroup of its own.
            denied = [gpu for gpu in inventory.passed(self.container, self.gpus) if not gpu.usable]
            share.steps += confinement.hide(self.container, denied)
            return share
        indices = self.allocation.needed(0 if self._has_mig() else len(self.gpus))
        if not all(index.isdecimal() and len(index) < 5 for index in indices):
            raise Unknown("Slurm's list of GPUs is not one of indices")
        if indices and self._has_mig():
            return self._of_instances(asked)
        indices = sorted(set(indices), key=int)
        if not self.gpus:
            return self._unseen(asked, indices)
        ours = [gpu for gpu in self.gpus if gpu.index in indices]
        if len(ours) < len(indices):
            raise Unknown(f"Slurm names GPU {indices[-1]}, and the node has {len(self.gpus)}")
        listed = self._listed_within(asked, ours)
        share = Share(inventory.ids_of(ours), ours) if listed is None else Share(asked)
        given = ours if listed is None else listed
        reached = confinement.within_reach(self.container, ours)
        kept = [gpu for gpu in self.gpus if gpu in given or gpu in reached]
        share.steps += confinement.hide(self.container, [g for g in self.gpus if g not in kept])
        if len(kept) < len(self.gpus):
            share.steps += confinement.renumber(self.allocation, kept, self.level)
        return share

    def _has_mig(self) -> bool:
        return nvidia.has_mig_instances(self.host) or "MIG-" in self._cuda_devices()

    def _cuda_devices(self) -> str:
        return self.container.launcher.get("CUDA_VISIBLE_DEVICES", "")

    def _listed_within(self, asked: list[str], ours: list[Gpu]) -> list[Gpu] | None:
        """The GPUs that a list names, if they are all the job's."""
        listed = self._named(self.gpus, asked)
        if listed is None:
            return None
        if all(gpu in ours for gpu in listed):
            return listed
        try:
            of_job = self.allocation.of_job(if_likely=True)
        except Unknown:
            return None
        return listed if all(gpu.index in of_job for gpu in listed) else None

    def _named(self, gpus: list[Gpu], asked: list[str]) -> list[Gpu] | None:
        """None for `all`, and for a list that is not one of these GPUs."""
        if asked != ALL and not all(map(str.isdecimal, asked)) and not all(g.uuid for g in gpus):
            raise Unknown("the driver does not give the GPUs' UUIDs")
        return inventory.named(gpus, asked)

    def _beside_cgroup(self, asked: list[str], node_wide: bool) -> Share:
        """Replace a list that would fail, and name the GPUs of `all` where they are certain."""
        usable, step = [gpu for gpu in self.gpus if gpu.usable], self.allocation.step
        if not usable:
            return Share([], [])
        if self._has_mig():
            return self._of_instances(asked)
        listed = self._named(self.gpus if node_wide else usable, asked)
        if listed is not None and all(gpu.usable for gpu in listed):
            return Share(asked)
        is_whole = self.container.engine.per_task or step.tasks_have_same_gpus
        is_certain = is_whole and {gpu.index for gpu in usable} == set(step.gpus)
        if is_certain and (node_wide or all(gpu.uuid for gpu in usable)):
            return Share(inventory.ids_of(usable), usable)
        return Share(ALL)

    def _of_instances(self, asked: list[str]) -> Share:
        """Slurm's indices count MIG instances, and only its UUIDs say which they are."""
        step, names = self.allocation.step, items(self._cuda_devices())
        is_whole = self.container.engine.per_task or step.knows_all_gpus
        is_named = len(names) == len(step.gpus) and all(map(_is_uuid, names))
        if not (names and is_named and is_whole) or self.allocation.is_joinable:
            raise Unknown("Slurm's variables do not name all of the job's MIG instances")
        if asked != ALL and not all(map(_is_uuid, asked)):
            raise Unknown("a MIG instance's number does not say whose it is")
        return Share(asked if set(asked) <= set(names) else names)

    def _unseen(self, asked: list[str], indices: list[str]) -> Share:
        """With no GPU to look at, only Slurm's own CUDA_VISIBLE_DEVICES shows ConstrainDevices."""
        from_zero = [str(position) for position in range(len(indices))]
        is_renumbered = items(self._cuda_devices()) == from_zero != indices
        return Share(indices if asked == ALL and not is_renumbered else asked)


def by_variable(container: Container, host: Host, settings: Settings, asked: list[str]) -> Steps:
    """Narrow a start that another hook serves, which reads the container's variable after us."""
    narrowing = Narrowing(container, host, settings, inventory.of_nvidia(host))
    kinds = {name.partition("=")[0] for name in asked if "=" in name}
    config = delegate.toolkit_settings(container, host)
    by_cdi = bool(kinds) or config.get("nvidia-container-runtime.mode") == "cdi"
    ids = [name.rpartition("=")[2] for name in asked]
    share = narrowing.share(ids, node_wide=by_cdi)
    if share.ids == ids or not all(map(delegate.is_nvidia_gpu, kinds)):
        yield from share.steps if share.ids == ids and _is_steered(container, config) else ()
    elif not _is_steered(container, config):
        evidence = "another hook adds the GPUs, and no variable of the container's steers it"
        yield from (
            () if narrowing.is_enforced else [OTHER_GPUS_VISIBLE.finding("warning", evidence)]
        )
    else:
        given = [gpu.index for gpu in share.gpus] if by_cdi and share.gpus else share.ids
        names = [f"{kind}={id}" for kind in kinds for id in given] or given
        yield from share.steps
        # Some releases of NVIDIA's runtime take `none` for every GPU.
        yield SetEnv({VISIBLE_DEVICES: ",".join(names) or "void"}, "name the job's GPUs")


def _is_steered(container: Container, config: dict[str, Any]) -> bool:
    """enroot's hook prefers the launcher's variable, and a site's edited copy may do anything."""
    is_enroot = container.engine.has_own_nvidia_hook
    is_swarm = any(name in container.env for name in items(config.get("swarm-resource", "")))
    return not (is_enroot or is_swarm or volume_requests(container, config))


def _is_uuid(name: str) -> bool:
    return name.startswith(("MIG-", "GPU-"))


def _narrowed(asked: list[str], given: list[str], is_enforced: bool) -> Finding:
    has = f"the job has {','.join(given)}" if given else "the job has no GPU on this node"
    if asked == ALL:
        # Where the kernel hides the others anyway, a job without GPUs loses nothing.
        return GPUS_NARROWED.finding("info" if given or is_enforced else "warning", has)
    return GPUS_NARROWED.finding("warning", has, f"asked for: {','.join(asked)[:200]}")
