"""Allow the calls with which a job places its memory near its GPU."""

from __future__ import annotations

from hpc_hook.base.data import dig
from hpc_hook.edits import AllowSyscalls
from hpc_hook.job import seccomp
from hpc_hook.plan import Container, Repair, Steps
from hpc_hook.rules.limits import causes

# They concern only the caller's own memory, and podman's default profile allows them.
CALLS = ("get_mempolicy", "mbind", "set_mempolicy")
_FEWEST_DEFAULT_CALLS = 300


def plan(container: Container) -> Steps:
    """Open the calls in an engine's default profile, and warn of any other that denies them."""
    if denied := [call for call in CALLS if not seccomp.allows(container, call)]:
        evidence = f"the seccomp profile denies {', '.join(denied)}"
        finding = causes.NUMA_CALLS_DENIED.finding("warning", evidence)
        if _is_default(container.asked):
            yield Repair(finding, AllowSyscalls(denied, "the job can place memory near its GPU"))
        else:
            remedy = "(user) allow these calls in the container's seccomp profile"
            yield causes.NUMA_CALLS_DENIED.finding("warning", evidence, remedy=remedy)


def _is_default(container: Container) -> bool:
    """Whether the profile is as wide as Docker's and containerd's, and silent on these calls."""
    profile = dig(container.spec, "linux", "seccomp")
    listed = sum(len(rule.get("names") or ()) for rule in profile.get("syscalls") or ())
    return (
        profile.get("defaultAction") == "SCMP_ACT_ERRNO"
        and listed >= _FEWEST_DEFAULT_CALLS
        and seccomp.allows(container, "ptrace")
        and not any(seccomp.names(container, call) for call in CALLS)
    )
