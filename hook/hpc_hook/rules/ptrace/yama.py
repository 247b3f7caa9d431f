"""The smallest remedy for each of Yama's scopes. The node's own setting is never changed."""

from __future__ import annotations

import os

from hpc_hook.base.data import dig
from hpc_hook.config import FULL
from hpc_hook.edits import AddCapability
from hpc_hook.job import seccomp
from hpc_hook.plan import Container, Finding, Host, Repair, Steps
from hpc_hook.preload import image
from hpc_hook.preload.request import Preload
from hpc_hook.rules.ptrace import causes
from hpc_hook.rules.ptrace.loudness import severity

CAPABILITY = "CAP_SYS_PTRACE"
_MOST_FOLDERS = 64


def plan(container: Container, host: Host, level: int, scope: int) -> Steps:
    """Choose the smallest remedy for this Yama scope."""
    found = f"kernel.yama.ptrace_scope is {scope}"
    if scope >= 3:
        yield causes.YAMA_FORBIDS_PTRACE.finding(severity(container), found)
    elif _has_capability(container):
        return
    elif scope == 2:
        yield _add_capability(container, level, found)
    else:
        yield from _grant(container, host, level, found)


def _has_capability(container: Container) -> bool:
    if dig(container.spec, "process", "capabilities") is None:
        return container.uid == 0 and container.in_user_namespace  # As under `enroot --root`.
    return CAPABILITY in container.capabilities("ambient" if container.uid else "effective")


def _grant(container: Container, host: Host, level: int, found: str) -> Steps:
    preload = Preload(container, host, level)
    # A profile may kill a process for the very call that makes the grant.
    obstacle = preload.obstacle if seccomp.allows(container, "prctl") else "seccomp denies prctl"
    if obstacle:
        yield _add_capability(container, level, found, f"nothing can be preloaded: {obstacle}")
        return
    if container.in_user_namespace:
        ptracer, whom = "any", "the processes of its user namespace"
    else:
        ptracer = "tree" if container.namespace("pid").is_own else "mounts"
        whom = "the container's own process tree"
    edits = preload.edits(f"each process opens itself to {whom}", ptracer=ptracer)
    yield Repair(causes.YAMA_BLOCKS_SIBLINGS.finding(severity(container), found), *edits)
    if level >= FULL and (program := _static_program(container)):
        yield _add_capability(container, level, found, f"{program} is linked statically")


def _static_program(container: Container) -> str | None:
    """The container's command, if it loads no library."""
    root, arguments = container.image(), dig(container.spec, "process", "args")
    if root is None or not arguments:
        return None
    folders = container.env.get("PATH", "").split(":")[:_MOST_FOLDERS]
    if "/" in arguments[0]:
        folders = [dig(container.spec, "process", "cwd") or "/"]
    candidates = (os.path.join(folder, arguments[0]) for folder in folders)
    try:
        program = next((path for path in candidates if root.find(path)), None)
        return program if program and image.is_static(root, program) else None
    except OSError:
        return None


def _add_capability(container: Container, level: int, *evidence: str) -> Finding | Repair:
    remedy = "(user) set HPC_HOOK_PTRACE=full for the launcher, or add `--cap-add=SYS_PTRACE`"
    if "add-capability" not in container.engine.can:
        remedy = (
            "(user) run as root in the container (`enroot start --root`, "
            "`--container-remap-root`), or add `--cap-add=SYS_PTRACE` where there is such a flag"
        )
    elif not container.in_user_namespace and not container.namespace("pid").is_own:
        # It would open every process of the node, or of whatever the container has joined.
        remedy = "(user) give the container a PID namespace of its own, or run it rootless"
    elif level >= FULL:
        finding = causes.YAMA_BLOCKS_SIBLINGS.finding("info", *evidence)
        return Repair(finding, AddCapability(CAPABILITY, "nothing less satisfies Yama here"))
    return causes.YAMA_BLOCKS_SIBLINGS.finding(severity(container), *evidence, remedy=remedy)
