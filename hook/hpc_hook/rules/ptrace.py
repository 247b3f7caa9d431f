"""A job's processes may take descriptors from each other, and read each other's memory."""

from __future__ import annotations

from hpc_hook.edits import AllowSyscalls
from hpc_hook.host import yama
from hpc_hook.plan import Repair
from hpc_hook.ptrace import seccomp, severity
from hpc_hook.slurm import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hpc_hook.config import Settings
    from hpc_hook.container import Container
    from hpc_hook.findings import Finding
    from hpc_hook.host import Host
    from hpc_hook.plan import Steps


def plan(container: Container, host: Host, settings: Settings) -> Steps:
    if denied := [call for call in seccomp.NEEDED if not seccomp.allows(container, call)]:
        found = f"the seccomp profile denies {', '.join(denied)}"
        # Either of these already reaches all that the others do.
        if not any(seccomp.allows(container, call) for call in ("ptrace", "process_vm_readv")):
            yield _causes().SECCOMP_PROFILE_STRICT.finding(severity(container), found)
            return
        yield _open_seccomp(container, denied, found)
    if scope := yama.scope(host):
        from hpc_hook.ptrace import yama as remedies

        yield from remedies.plan(container, host, settings.level, scope)
    step = Step(container.launcher)
    if container.own_user_namespace and container.engine.per_task and step.tasks > step.nodes:
        found = "no grant or capability lets them share CUDA memory"
        remedy = (
            "(user) start a node's ranks in one container (pyxis, or torchrun inside it), or in "
            "plain rootless podman with `--pid=host`"
        )
        yield _causes().RANKS_IN_SEPARATE_USERNS.finding(severity(container), found, remedy=remedy)


def _open_seccomp(container: Container, denied: list[str], found: str) -> Finding | Repair:
    cause, loudness = _causes().SECCOMP_BLOCKS_SIBLINGS, severity(container)
    # Whoever forbade one of these calls would not want the others in its place.
    if named := [call for call in denied if seccomp.names(container, call)]:
        decided = f"it has a rule of its own for {', '.join(named)}, and so stays as it is"
        remedy = "(user) allow the calls in the profile, or set " + _causes().WITHOUT_PIDFD
        stands: Finding = cause.finding(loudness, found, decided, remedy=remedy)
        return stands
    edit = AllowSyscalls(denied, "workers share CUDA memory with these calls")
    return Repair(cause.finding(loudness, found), edit)


def _causes() -> Any:
    from hpc_hook.diagnosis.causes import ptrace

    return ptrace
