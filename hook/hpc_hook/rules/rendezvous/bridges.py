"""Keep Open MPI off an engine's bridge, which has the same address on every node."""

from __future__ import annotations

from hpc_hook.edits import SetEnv
from hpc_hook.findings import Severity
from hpc_hook.job import distributed
from hpc_hook.plan import Container, Host, Repair, Steps
from hpc_hook.preload.request import Preload
from hpc_hook.rules.pmix import parameters
from hpc_hook.rules.rendezvous import causes, interfaces

_CHOICES = ("btl_tcp_if_include", "btl_tcp_if_exclude")
_EXCLUDE = "OMPI_MCA_btl_tcp_if_exclude"
# Open MPI's own default, which the variable replaces. bridges.c knows the hook's value by it.
_ALWAYS_EXCLUDED = "127.0.0.1/8,sppp"


def plan(container: Container, host: Host, level: int) -> Steps:
    """Exclude the bridges for an MPI rank in the node's network that has chosen no interface."""
    env, usable = distributed.job_environment(container), interfaces.usable(host)
    bridges = list(filter(interfaces.is_engine_bridge, usable))
    if not bridges or all(map(interfaces.stays_on_node, usable)):
        return
    if any(name.startswith("OMPI_MCA_") and name.endswith((*_CHOICES, "_files")) for name in env):
        return
    if parameters.in_image(container, *_CHOICES) is not None:
        return
    value = ",".join([_ALWAYS_EXCLUDED, *bridges])
    evidence = f"Open MPI's TCP transport would use {', '.join(bridges)}"
    remedy = f"(user) set {_EXCLUDE}={value} in the container"
    loudness: Severity = "warning" if env.get("PMIX_RANK", "0") == "0" else "info"
    finding = causes.MPI_DIALS_BRIDGE.finding(loudness, evidence, remedy=remedy)
    # Open MPI refuses an exclusion beside an inclusion, which a script may still export.
    preload = Preload(container, host, level)
    if preload.obstacle:
        yield finding
    else:
        exclusion = SetEnv({_EXCLUDE: value}, "Open MPI dials only addresses of its peers")
        yield Repair(finding, exclusion, *preload.edits("a script's own choice of interface wins"))
