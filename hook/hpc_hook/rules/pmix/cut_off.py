"""A container that keeps a network from which the PMIx server cannot be reached.

Left to itself, each of a step's ranks would run as a world of one and exit with 0. The hook cannot
tell whether a program is MPI, so the start goes on, and only `MPI_Init` fails.
"""

from __future__ import annotations

from hpc_hook.config import FIX
from hpc_hook.findings import Finding, Severity, describe
from hpc_hook.plan import Container, Host, Steps
from hpc_hook.preload.request import Preload
from hpc_hook.rules.pmix import server
from hpc_hook.rules.pmix.causes import PMIX_SERVER_UNREACHABLE
from hpc_hook.rules.pmix.launch import Launch

_LONGEST_REASON = 100  # It can hold a path, and the library reads only so much.


def plan(container: Container, host: Host, launch: Launch, level: int, why: str) -> Steps:
    """Have MPI_Init fail with the cause. `why` is the reason that the network stays."""
    stays = f"the network stays, since {why[:_LONGEST_REASON]}"
    if not launch.has_peers:
        severity = launch.severity if launch.was_asked_for else "info"
        yield finding(container, launch, severity, stays)
        return
    # With these, no MPI library takes itself for a program that has no launcher.
    yield from server.forward(container, launch)
    preload = Preload(container, host, level)
    if preload.obstacle is None:
        refusal = describe(finding(container, launch, "error", stays))
        reason = "MPI_Init fails and says why, where each rank would run alone"
        yield from preload.edits(reason, namespace=launch.family, refusal=refusal)
    # Under the site's default most steps are no MPI jobs, and those that are get told in time.
    is_quiet = preload.obstacle is None and level >= FIX and not launch.was_asked_for
    yield finding(container, launch, "info" if is_quiet else launch.severity, stays)


def finding(container: Container, launch: Launch, severity: Severity, *evidence: str) -> Finding:
    """Say that the server is out of reach, with the remedy that suits the engine."""
    remedy = "(user) add `--network=host` to podman, or to the pod"
    if "join-host-namespace" not in container.engine.can:
        remedy = "(user) unset ENROOT_UNSHARE_NET"
    elif not container.engine.command:
        remedy = "(user) give the container the host's network"
    if launch.by_slurm:
        remedy += "; for tasks that are not one MPI job, use `srun --mpi=none`"
    place = f" on {launch.tcp_addresses[0]}" if launch.tcp_addresses else ""
    found = f"the server listens{place}, and the container has its own network"
    return PMIX_SERVER_UNREACHABLE.finding(severity, found, *evidence, remedy=remedy)
