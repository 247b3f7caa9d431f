"""What a container's seccomp profile says of a system call."""

from __future__ import annotations

from hpc_hook.base.data import dig
from hpc_hook.base.hints import Any
from hpc_hook.job.container import Container

_PASSING = ("SCMP_ACT_ALLOW", "SCMP_ACT_LOG")


def _rules_for(container: Container, call: str) -> list[dict[str, Any]]:
    rules = dig(container.spec, "linux", "seccomp", "syscalls") or ()
    return [rule for rule in rules if call in (rule.get("names") or ())]


def names(container: Container, call: str) -> bool:
    """Whether the profile's author has decided about this very call, for any arguments."""
    return bool(_rules_for(container, call))


def allows(container: Container, call: str) -> bool:
    """Whether a call passes with any arguments. Of two rules for it, the earlier one wins."""
    profile = dig(container.spec, "linux", "seccomp")
    if not profile:
        return True
    for rule in _rules_for(container, call):
        if rule.get("action") not in _PASSING:
            return False
        if not rule.get("args"):
            return True
    return profile.get("defaultAction") in _PASSING
