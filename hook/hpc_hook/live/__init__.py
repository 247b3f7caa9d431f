"""Goals: work on the created container, before its program starts or after it has ended.

A goal of kind `socket-target` is done by the module `socket_target` here, which defines

    apply(site, **data)  yields findings; one of severity `error` refuses the start
    NAMESPACE            "mnt" or "net" if it has to run inside that namespace of the container

A goal with `optional=True` gives no error, and if it dies the container just starts.
The host's / is still in place in the container's mount namespace, with the image at `site.rootfs`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

from hpc_hook.edits import INJECT_GPUS
from hpc_hook.findings import Finding
from hpc_hook.linux.files import read_optional, write_atomically
from hpc_hook.linux.ids import this_process
from hpc_hook.rules import GOALS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from hpc_hook.edits import Edit, Goal

_GPU_GOALS = (INJECT_GPUS, "cdi-hooks")


class Site:
    def __init__(self, id: str, rootfs: str, pid: int, scratch: str, joined: bool) -> None:
        self.id = id
        self.rootfs = rootfs
        self.pid = pid  # The container's first process. 0 after its end.
        self.scratch = scratch  # A folder outside the image that lasts as long as the container.
        self.joined = joined  # Whether the hook already runs in the container's namespaces.
        self.notes: dict[str, Any] = {}  # Plain data that one goal leaves for a later one.
        # The environment that the replaced GPU hook would have had. It may hold secrets.
        self.stock_env: dict[str, str] = {}


class Progress:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.refused = False
        self.injected = False


def reach(goals: Iterable[Goal], site: Site) -> Progress:
    """A goal that breaks costs the container that goal and no other."""
    progress = Progress()
    for goal in goals:
        if "seconds" in goal.data:
            # It has its own time limit, so the guard's alarm is off.
            _signal.signal(_signal.SIGALRM, _signal.SIG_IGN)
        try:
            module = _module(goal.kind)
            findings = _apply(module, goal, site)
        except Exception as error:
            progress.findings.append(failure(goal, error))
            continue
        progress.findings += findings
        has_error = any(finding.severity == "error" for finding in findings)
        if goal.kind == INJECT_GPUS and not has_error:
            progress.injected = True
            os.write(1, b"injected")  # So the guard spares the stock hook even if we die now.
        if goal.changes and has_error:
            progress.refused = True
            break
    return progress


def owes_gpus(goals: Iterable[Goal]) -> bool:
    """Whether these goals serve a request for GPUs, without which the start must not go on."""
    return any(goal.kind in _GPU_GOALS and not goal.data.get("optional") for goal in goals)


def _module(kind: str) -> Any:
    name = f"hpc_hook.{GOALS[kind]}"
    __import__(name)
    return sys.modules[name]


def _apply(module: Any, goal: Goal, site: Site) -> list[Finding]:
    enters = not site.joined and goal.kind == INJECT_GPUS and _is_nested(site.pid)
    if not enters and (site.joined or not hasattr(module, "NAMESPACE")):
        return list(module.apply(site, **goal.data))
    from hpc_hook.linux import namespaces

    def work() -> object:
        site.joined = enters  # In the child alone.
        return [finding.to_json() for finding in module.apply(site, **goal.data)], site.notes

    if enters:
        findings, site.notes = namespaces.call_as_container_root(site.pid, work)
    else:
        findings, site.notes = namespaces.call_inside(site.pid, module.NAMESPACE, work)
    return [Finding(**fields) for fields in findings]


def _is_nested(pid: int) -> bool:
    """Whether a rootless container has a user namespace below ours.

    NVIDIA's tool then cannot mount /proc for its ldconfig, unless it starts inside.
    """
    own, its = (os.readlink(f"/proc/{process}/ns/user") for process in ("self", pid))
    return own != its and this_process().rootless


def failure(edit: Edit, error: Exception) -> Finding:
    from hpc_hook.diagnosis.causes.hook import HOOK_FAILED

    return HOOK_FAILED.finding("warning", f"{edit.kind}: {edit.reason}", str(error) or repr(error))


def first_visit(site: Site, stage: str, process: str | None) -> bool:
    """False if this stage has run for this process already, as when a hook is listed twice."""
    marker = f"{site.scratch}/.hpc-hook-{stage}"
    if process is None or read_optional(marker) != process:
        try:
            write_atomically(marker, str(process).encode())
        except OSError:
            pass  # A read-only bundle loses only this protection.
        return True
    return False
