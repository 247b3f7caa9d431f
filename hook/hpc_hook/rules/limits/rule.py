"""Plan the rule `limits` for one container."""

from __future__ import annotations

from hpc_hook.base.data import dig
from hpc_hook.base.variables import number
from hpc_hook.config import FIX
from hpc_hook.edits import UNLIMITED, AddMount, Edit, Goal, SetRlimit
from hpc_hook.job import distributed
from hpc_hook.job.container import Mount
from hpc_hook.linux.files import MIB
from hpc_hook.plan import Container, Host, Measured, Repair, Settings, Steps
from hpc_hook.rules.limits import account, causes, counts
from hpc_hook.rules.limits import facts as limits

DEFAULT_SHM = 64 * MIB
_DEFAULT_BYTES = (DEFAULT_SHM, 65_536_000)  # podman reads its "65536k" as thousands.
_UNITS = {"": 1, "k": 1024, "m": MIB, "g": 1024 * MIB}
_MEMLOCK = "RLIMIT_MEMLOCK"


class GrowShm(Goal):
    needs_container = False

    def __init__(self, reason: str, source: str, size: int) -> None:
        super().__init__("grow-shm", reason, source=source, size=size)


class RaiseMemlock(Goal):
    def __init__(self, reason: str, limit: int) -> None:
        super().__init__("raise-memlock", reason, limit=limit)


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    if mount := container.mount_at("/dev/shm"):
        yield from _shm(container, host, mount, settings)
    yield from counts.tasks(container)
    yield from counts.open_files(container, host)
    yield from account.name(container, host)
    yield from account.device_groups(container, host)
    if dig(container.spec, "linux", "seccomp"):
        from hpc_hook.rules.limits import numa

        yield from numa.plan(container)
    lockable, highest = _memlock(container, host)
    if lockable < highest:
        yield _raise_memlock(container, highest)
        lockable = highest if settings.level >= FIX else lockable
    env = distributed.job_environment(container)
    has_peers = distributed.has_launched_peers(container.launcher)
    if (has_peers or distributed.declares_nodes(env)) and (devices := limits.rdma_nodes(host)):
        from hpc_hook.rules.limits import rdma

        yield from rdma.plan(container, host, devices, lockable)


def _shm(container: Container, host: Host, mount: Mount, settings: Settings) -> Steps:
    size = _size(mount, host)
    if size in _DEFAULT_BYTES and mount.source != "/dev/shm":
        finding = causes.SHM_TOO_SMALL.finding(
            "warning", "/dev/shm has the engine's default size of 64 MB"
        )
        share = _memory_limit(container, host) * settings.options["shm_percent"] // 100
        if (grown := share // MIB * MIB) > DEFAULT_SHM:
            yield Repair(finding, _grow(mount, grown))
            size = grown if settings.level >= FIX else size
    if size:
        yield Measured("shm_bytes", size)


def _size(mount: Mount, host: Host) -> int | None:
    if mount.is_bind:
        # A user's volume is not looked at: it may be on a file server that hangs.
        is_pods = "/sandboxes/" in mount.source and mount.source.endswith("/shm")  # containerd's
        is_known = mount.is_engines or is_pods or mount.source == "/dev/shm"
        return limits.filesystem_size(host, mount.source) if is_known else None
    sizes = [option[5:].lower() for option in mount.options if option.startswith("size=")]
    if mount.kind != "tmpfs" or not sizes:
        return None
    digits = sizes[-1].rstrip("kmg")
    unit = _UNITS.get(sizes[-1][len(digits) :])
    return int(digits) * unit if unit and digits.isdecimal() else None


def _memory_limit(container: Container, host: Host) -> int:
    """The least of the node's, the container's and the job's. 0 if none is known."""
    launcher = container.launcher
    per_cpu = number(launcher, "SLURM_MEM_PER_CPU")
    cpus = number(launcher, "SLURM_CPUS_ON_NODE")
    job = number(launcher, "SLURM_MEM_PER_NODE") or per_cpu * cpus
    own = dig(container.spec, "linux", "resources", "memory", "limit")
    return min((n for n in (limits.memory(host), own, job * MIB) if n and n > 0), default=0)


def _grow(mount: Mount, size: int) -> Edit:
    reason = f"/dev/shm holds {size // MIB} MiB"
    if mount.is_bind:
        return GrowShm(reason, source=mount.source, size=size)
    options = [option for option in mount.options if not option.startswith("size=")]
    return AddMount("/dev/shm", mount.source, "tmpfs", [*options, f"size={size}"], reason)


def _memlock(container: Container, host: Host) -> tuple[int, int]:
    """What the container would get, and the most that it can get without failing to start."""
    for limit in dig(container.spec, "process", "rlimits") or ():
        if limit["type"] == _MEMLOCK:
            return limit["soft"], limit["soft"]  # The user's choice, or the admin's.
    inherited = limits.memlock(host)
    if inherited is None:
        return UNLIMITED, UNLIMITED
    if not container.engine.per_task:
        return inherited["soft"], inherited["soft"]  # The tasks do not descend from this process.
    # A runtime may set limits from inside a new user namespace, where nobody can raise a hard one.
    highest = (
        inherited["hard"] if not container.namespace("user").is_hosts else inherited["highest"]
    )
    return inherited["soft"], highest


def _raise_memlock(container: Container, limit: int) -> Edit:
    reason = "RDMA and GPU libraries can lock as much memory as the runtime can allow"
    if SetRlimit.kind in container.engine.can:
        return SetRlimit(_MEMLOCK, limit, limit, reason)
    return RaiseMemlock(reason, limit=limit)
