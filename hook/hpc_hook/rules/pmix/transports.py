"""Keep ranks that share a node from transports that cannot work between their containers."""

from __future__ import annotations

from hpc_hook.config import FULL
from hpc_hook.diagnosis.causes.engine import RANKS_IN_SEPARATE_USERNS
from hpc_hook.edits import SetEnv
from hpc_hook.job import seccomp
from hpc_hook.plan import Container, Host, Repair, Steps
from hpc_hook.preload.request import Preload
from hpc_hook.rules.pmix import causes, parameters
from hpc_hook.rules.pmix.launch import Launch
from hpc_hook.rules.pmix.namespaces import has_own_shm

_BTL = "OMPI_MCA_btl"
_SHARED_MEMORY = ("vader", "sm")  # Its name in Open MPI 4, and in 5.
_SINGLE_COPY = "OMPI_MCA_btl_vader_single_copy_mechanism"
_WITHOUT_SINGLE_COPY = {_SINGLE_COPY: "none", "UCX_POSIX_USE_PROC_LINK": "n", "UCX_TLS": "^cma"}


def restrict(container: Container, host: Host, launch: Launch, level: int, nested: bool) -> Steps:
    if not (launch.per_task and launch.shares_node):
        return
    own = {"PID namespace": container.namespace("pid").is_own, "/dev/shm": has_own_shm(container)}
    if private := [name for name, is_own in own.items() if is_own]:
        yield from _without_shared_memory(container, launch, private)
    if nested or container.own_user_namespace:
        yield from _without_single_copy(launch)
    elif not private:
        yield from _past_the_probe(container, host, level)


def _without_shared_memory(container: Container, launch: Launch, private: list[str]) -> Steps:
    found = f"each rank has its own {' and '.join(private)}"
    chosen = launch.chosen(_BTL)
    if chosen is None:
        yield causes.MPI_SHARED_MEMORY_OFF.finding("info", found)
        value = without_shared_memory(_configured_in_image(container))
        reason = "Open MPI's shared memory crashes where ranks have the same pid"
        yield SetEnv({_BTL: value}, reason)
    elif container.namespace("pid").is_own and _allows_shared_memory(chosen):
        yield causes.MPI_RANKS_SHARE_PID.finding(launch.severity, found, f"{_BTL}={chosen}")


def _allows_shared_memory(selection: str) -> bool:
    is_named = any(name in _SHARED_MEMORY for name in selection.lstrip("^").split(","))
    return not selection or is_named != selection.startswith("^")


def without_shared_memory(selection: str) -> str:
    """A selection lists either the components to use or, after `^`, those to leave out."""
    names = [name for name in selection.lstrip("^").split(",") if name]
    others = [name for name in names if name not in _SHARED_MEMORY]
    if names and not selection.startswith("^"):
        return ",".join(others if {*others} - {"self"} else ["self", "tcp"])
    return "^" + ",".join([*others, *_SHARED_MEMORY])


def _configured_in_image(container: Container) -> str:
    """The variable overrides this setting, with which distributions turn off noisy components."""
    value = parameters.in_image(container, "btl") or b""
    return value.decode() if value.translate(None, b"^,_").isalnum() else ""


def _without_single_copy(launch: Launch) -> Steps:
    found = "large messages between them are copied twice"
    remedy = "(user) for single copy, start a node's ranks in one container, or in plain podman"
    yield RANKS_IN_SEPARATE_USERNS.finding("info", found, remedy=remedy)
    if variables := launch.unset(_WITHOUT_SINGLE_COPY):
        reason = "single copy hangs between user namespaces, and UCX's /proc links are refused"
        yield SetEnv(variables, reason)


def _past_the_probe(container: Container, host: Host, level: int) -> Steps:
    """Open MPI 5 takes a refused `kcmp` to mean that it may not copy. The call stays refused."""
    can_copy = all(seccomp.allows(container, f"process_vm_{way}") for way in ("readv", "writev"))
    if not can_copy or seccomp.allows(container, "kcmp"):
        return
    finding = causes.MPI_SINGLE_COPY_PROBE_DENIED.finding("info", "the seccomp profile denies kcmp")
    preload = Preload(container, host, level)
    if preload.obstacle or level < FULL:
        yield finding
    else:
        reason = "Open MPI learns from /proc whether it may copy from another rank"
        yield Repair(finding, *preload.edits(reason, kcmp="answered"))
