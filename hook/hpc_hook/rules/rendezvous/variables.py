"""What torch.distributed's `env://` needs, from the Slurm step. Every task gets the same answer."""

from __future__ import annotations

from hpc_hook.base import hostlist
from hpc_hook.base.hints import Sequence
from hpc_hook.host import netns
from hpc_hook.job.distributed import GLOO_INTERFACE, NCCL_INTERFACE
from hpc_hook.job.slurm import Step
from hpc_hook.plan import Container, Host
from hpc_hook.rules.rendezvous import hosts, interfaces

# A prime, so that jobs in a row get different ports, with room for each one's steps in between.
_JOB_STRIDE = 617


def port(step: Step, ports: Sequence[int]) -> int:
    """Choose the step's MASTER_PORT from a range."""
    low, high = sorted(map(int, ports))
    return low + (int(step.job) * _JOB_STRIDE + int(step.step)) % (high - low + 1)


def master(container: Container, host: Host) -> str:
    """The name or address at which the container reaches the step's first node."""
    name = hostlist.first(container.launcher.get("SLURM_STEP_NODELIST", ""))
    if hosts.look_up(hosts.seen_by(container, host), name):
        return name
    # The container may lack the node's /etc/hosts, and DNS may lack the cluster's names.
    return hosts.look_up(netns.hosts_file(host, hosts.PATH), name) or name


def ranks(container: Container, step: Step) -> dict[str, str]:
    """Give each of several tasks its rank.

    A single task may be a launcher: Lightning starts no workers where it finds LOCAL_RANK.
    """
    if step.tasks == 1:
        return {}
    names = {"WORLD_SIZE": "SLURM_STEP_NUM_TASKS"}
    if container.engine.per_task:
        names |= {"RANK": "SLURM_PROCID", "LOCAL_RANK": "SLURM_LOCALID"}
    return {name: container.launcher.get(source, "") for name, source in names.items()}


def socket_interfaces(host: Host, interface: str | None) -> dict[str, str]:
    """The variables that point NCCL and Gloo at an interface."""
    if interface is None:
        return {NCCL_INTERFACE: "", GLOO_INTERFACE: ""}
    exact = interfaces.for_nccl(interface, interfaces.usable(host))
    return {NCCL_INTERFACE: exact, GLOO_INTERFACE: interface}
