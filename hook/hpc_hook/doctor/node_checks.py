"""The kernel's settings, and Slurm's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hpc_hook.diagnosis.causes.engine import USERNS_DENIED
from hpc_hook.diagnosis.causes.gpu import SLURM_DEVICES_NOT_CONSTRAINED
from hpc_hook.diagnosis.causes.labels import SELINUX_LABEL_CONFINES
from hpc_hook.diagnosis.causes.limits import MEMLOCK_TOO_LOW
from hpc_hook.diagnosis.causes.node import SLURM_PMIX_UNUSABLE
from hpc_hook.diagnosis.causes.pmix import PMIX_APPDIR_UNUSABLE
from hpc_hook.diagnosis.causes.proc import PROC_HIDEPID
from hpc_hook.diagnosis.causes.ptrace import YAMA_BLOCKS_SIBLINGS, YAMA_FORBIDS_PTRACE
from hpc_hook.doctor.gpu_checks import has_driver, with_driver
from hpc_hook.doctor.verdict import Verdict, failed, not_applicable, passed, unchecked
from hpc_hook.host import Host, installation, procfs, selinux, slurmd, system, yama
from hpc_hook.labels import DEVICES_BOOLEAN, GPU_BOOLEANS

if TYPE_CHECKING:
    from hpc_hook.findings import Severity

_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_ENOUGH_MEMLOCK = 1 << 30
_LABELLING_ENGINES = {"podman", "podman-hpc", "cri-o", "docker", "containerd"}
# The second opens only the type of NVIDIA's device nodes.


def ptrace_scope(host: Host) -> Verdict:
    scope = yama.scope(host)
    evidence = f"kernel.yama.ptrace_scope = {scope}"
    if not scope:
        return passed("the kernel has no Yama" if scope is None else evidence)
    if scope == 1:
        return passed(f"{evidence}, which the rule ptrace lifts inside a job's container")
    cause = YAMA_BLOCKS_SIBLINGS if scope == 2 else YAMA_FORBIDS_PTRACE
    remedy = "(admin) set kernel.yama.ptrace_scope to 1; at 2 only CAP_SYS_PTRACE gets through"
    return failed(cause.finding("warning", evidence, remedy=remedy if scope == 2 else ""))


def user_namespaces(host: Host) -> Verdict:
    settings, has_enroot = system.user_namespaces(host), "enroot" in installation.engines(host)
    if not settings:
        return unchecked("/proc/sys does not show the settings")
    lines = [f"{name} = 0" for name, is_on in settings.items() if not is_on and name != _APPARMOR]
    # Distributions ship a profile for podman, and none for enroot.
    if settings.get(_APPARMOR) and has_enroot and not system.has_enroot_profile(host):
        lines.append(f"{_APPARMOR} = 1, and /etc/apparmor.d has no profile for enroot")
    severity: Severity = "error" if has_enroot else "warning"
    return failed(USERNS_DENIED.finding(severity, *lines)) if lines else passed("open to users")


def hidepid(host: Host) -> Verdict:
    if value := procfs.hidepid(host):
        return failed(PROC_HIDEPID.finding("warning", f"/proc has hidepid={value}"))
    return passed("/proc hides no process")


def selinux_labels(host: Host) -> Verdict:
    mode = selinux.mode(host)
    if mode != "enforcing":
        return (
            passed(f"{mode}, so no label confines a container") if mode else not_applicable("off")
        )
    if _LABELLING_ENGINES.isdisjoint(installation.engines(host)):
        return passed("enforcing, and no engine here gives containers a label")
    ranks = "MPI jobs need `--security-opt label=disable`"
    if not has_driver(host):
        return passed(f"enforcing; {ranks}")
    if are_on := [name for name in GPU_BOOLEANS if selinux.boolean(host, name)]:
        return passed(f"enforcing, and {are_on[0]} opens the GPUs; {ranks}")
    evidence = f"SELinux is enforcing, and containers may not open GPUs: {DEVICES_BOOLEAN} is off"
    remedy = f"(admin) run `setsebool -P {DEVICES_BOOLEAN} on`; {SELINUX_LABEL_CONFINES.remedy}"
    return failed(SELINUX_LABEL_CONFINES.finding("warning", evidence, remedy=remedy))


def memlock(host: Host) -> Verdict:
    if not system.rdma_adapters(host):
        return not_applicable("no RDMA adapter")
    limits = system.memlock(host)
    low = {who: size for who, size in limits.items() if size is not None and size < _ENOUGH_MEMLOCK}
    lines = [f"{who} may lock {size // 1024} KiB" for who, size in low.items()]
    if lines:
        return failed(MEMLOCK_TOO_LOW.finding("warning", *lines))
    return passed(f"at least 1 GiB for {', '.join(limits)}")


def _without_slurm(host: Host) -> Verdict:
    if path := slurmd.conf_path(host):
        return unchecked(f"{path} or the cgroup.conf beside it cannot be read")
    if "slurmd" in system.daemons(host):
        return unchecked("slurm.conf was not found; set SLURM_CONF")
    return not_applicable("no slurm.conf")


@with_driver
def constrain_devices(host: Host) -> Verdict:
    settings = slurmd.settings(host)
    if settings is None:
        return _without_slurm(host)
    lines = []
    if settings.get("ConstrainDevices", "no").lower() not in ("yes", "up", "true", "1"):
        lines.append(f"ConstrainDevices={settings.get('ConstrainDevices', 'no')} in cgroup.conf")
    if "cgroup" not in settings.get("TaskPlugin", ""):
        lines.append(f"TaskPlugin={settings.get('TaskPlugin', 'task/none')} in slurm.conf")
    if lines:
        return failed(SLURM_DEVICES_NOT_CONSTRAINED.finding("warning", *lines))
    return passed("Slurm confines jobs to their GPUs")


def pmix(host: Host) -> Verdict:
    settings, builds = slurmd.settings(host), slurmd.pmix(host)
    if settings is None:
        return _without_slurm(host)
    default = settings.get("MpiDefault", "")
    severity: Severity = "error" if default.startswith("pmix") else "warning"
    lines = [f"mpi_{name}.so finds no libpmix" for name, build in builds.items() if not build]
    if default.startswith("pmix") and not any(name.startswith(default) for name in builds):
        lines.append(f"MpiDefault={default}, and there is no such plugin")
    if lines:
        return failed(SLURM_PMIX_UNUSABLE.finding(severity, *lines))
    if not builds:
        return not_applicable("Slurm has no PMIx plugin")
    if folder := slurmd.unusable_tmpfs(host):
        return failed(PMIX_APPDIR_UNUSABLE.finding(severity, f"TmpFS={folder} cannot be written"))
    return passed(", ".join(f"{name}: {build}" for name, build in builds.items()))
