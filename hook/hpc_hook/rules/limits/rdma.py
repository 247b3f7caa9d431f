"""Give a job of several ranks the node's RDMA devices, and name what would still stop it."""

from __future__ import annotations

import os

from hpc_hook.base.variables import number
from hpc_hook.edits import AddMount, Annotate, Edit
from hpc_hook.findings import Severity
from hpc_hook.host import paths
from hpc_hook.job import distributed
from hpc_hook.job.slurm import Step
from hpc_hook.linux.files import MIB
from hpc_hook.plan import Container, Finding, Host, Repair, Steps
from hpc_hook.rules.gpu import device_files
from hpc_hook.rules.limits import account, causes
from hpc_hook.rules.limits import facts as limits

ENOUGH_MEMLOCK = 1024 * MIB
_CONNECTION_MANAGER = f"{limits.RDMA_FOLDER}/rdma_cm"
_PROVIDER_LISTS = ("/etc/libibverbs.d", "/usr/etc/libibverbs.d", "/usr/local/etc/libibverbs.d")


def plan(container: Container, host: Host, devices: list[str], lockable: int) -> Steps:
    """Plan RDMA for one container.

    `devices` are the node's, and `lockable` is the container's limit on locked memory.
    """
    env = distributed.job_environment(container)
    # On one node shared memory serves as well, so what is amiss there is only noted.
    matters = distributed.spans_nodes(env, Step(container.launcher))
    matters = matters and env.get("NCCL_IB_DISABLE") != "1"
    severity: Severity = "warning" if matters else "info"
    if not _has_chosen(container, env):
        yield from _give(container, host, devices, severity)
    # The kernel honours the capability only outside a user namespace.
    exempt = "CAP_IPC_LOCK" in container.capabilities("effective")
    if lockable < ENOUGH_MEMLOCK and (container.in_user_namespace or not exempt):
        evidence = f"the container may lock {lockable // 1024} KiB"
        yield causes.MEMLOCK_TOO_LOW.finding(severity, evidence)


def _has_chosen(container: Container, env: dict[str, str]) -> bool:
    """Whether the container has RDMA devices already, or enroot's hook is going to add them."""
    present = [*container.devices, *(mount.destination for mount in container.mounts)]
    return (
        any(path.startswith((limits.RDMA_FOLDER, limits.SLINGSHOT)) for path in present)
        or container.host_path(limits.RDMA_FOLDER) == limits.RDMA_FOLDER
        or (
            not container.engine.spec_is_first_hand
            and env.get("MELLANOX_VISIBLE_DEVICES", "none") not in ("", "none", "void")
        )
    )


def _give(container: Container, host: Host, devices: list[str], severity: Severity) -> Steps:
    lacking = f"the job has several ranks, and the container lacks {' '.join(devices[:4])}"
    usable = [path for path in devices if _may_open(container, host, path)]
    if why := _why_not(container, host, usable):
        yield causes.RDMA_DEVICES_MISSING.finding(severity, lacking, why)
        return
    has_verbs = any(path.startswith(limits.RDMA_FOLDER) for path in usable)
    if has_verbs and _may_open(container, host, _CONNECTION_MANAGER):
        usable.append(_CONNECTION_MANAGER)
    steps = list(device_files.add(container, host, usable, "the ranks use the node's fast network"))
    edits = [step for step in steps if isinstance(step, Edit)]
    if _needs_groups(container, host, usable):
        edits.append(Annotate(account.KEEP_GROUPS, "1", "the user keeps their groups"))
    if container.mount_holding("/sys/class") is None:
        options = ("rbind", "rprivate", "ro", "nosuid", "noexec", "nodev")
        edits.append(AddMount("/sys", "/sys", "bind", options, "verbs finds its devices in sysfs"))
    yield Repair(causes.RDMA_DEVICES_MISSING.finding(severity, lacking), *edits)
    yield from (step for step in steps if isinstance(step, Finding))
    if has_verbs and _lacks_providers(container):
        is_first = number(container.launcher, "PMIX_RANK", "PMI_RANK", "SLURM_PROCID") == 0
        found = f"the image lists no provider in {_PROVIDER_LISTS[0]}"
        yield causes.RDMA_PROVIDER_MISSING.finding(severity if is_first else "info", found)


def _why_not(container: Container, host: Host, usable: list[str]) -> str | None:
    if not (container.caller.rootless or distributed.has_launched_peers(container.launcher)):
        # Or an image could help itself to devices that Docker or Kubernetes did not hand out.
        return "only the container's own variables say so, and root grants no device for those"
    if distributed.job_environment(container).get("MELLANOX_VISIBLE_DEVICES") == "none":
        return "MELLANOX_VISIBLE_DEVICES is none"
    if not usable:
        return "the job's user may not open them in a container"
    if not container.namespace("network").is_hosts and limits.has_roce(host):
        # NCCL would prefer these devices to the sockets that work, and then fail.
        return "RoCE needs the node's network, and the container has another"
    return None


def _may_open(container: Container, host: Host, path: str) -> bool:
    """Whether the job's user may open a device file, and still may inside the container."""
    entry, caller = paths.entry(host, path), container.caller
    if entry is None or entry["kind"] != "char" or limits.device_access(host, path) == "denied":
        return False
    if _is_open_to_all(entry) or not container.engine.spec_is_first_hand:
        return True  # Under enroot the job keeps the hook's own ids and groups.
    if caller.rootless and limits.device_access(host, path) == "group":
        return account.may_keep_groups(container)
    if caller.rootless:
        return container.host_uid == caller.host_uid
    uid = number(container.launcher, "SLURM_JOB_UID")
    gid = number(container.launcher, "SLURM_JOB_GID")
    return uid in (0, entry["uid"]) or (gid == entry["gid"] and entry["mode"] & 0o060 == 0o060)


def _is_open_to_all(entry: paths.Entry | None) -> bool:
    return entry is not None and entry["mode"] & 0o006 == 0o006


def _needs_groups(container: Container, host: Host, usable: list[str]) -> bool:
    closed = (path for path in usable if not _is_open_to_all(paths.entry(host, path)))
    loses_them = container.caller.rootless and container.engine.spec_is_first_hand
    return loses_them and any(limits.device_access(host, path) == "group" for path in closed)


def _lacks_providers(container: Container) -> bool:
    image = container.image()
    if image is None or any(map(container.mount_holding, _PROVIDER_LISTS)):
        return False
    try:
        folders = filter(None, map(image.find, _PROVIDER_LISTS))
        return not any(next(os.scandir(folder.path), None) for folder in folders)
    except OSError:
        return False
