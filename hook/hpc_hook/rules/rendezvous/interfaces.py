"""Which interfaces NCCL and Gloo would use, and which one leads to the other nodes."""

from __future__ import annotations

from hpc_hook.base.hints import Iterable
from hpc_hook.host import Host, netns
from hpc_hook.job.distributed import NCCL_INTERFACE

_BRIDGES = ("docker", "podman", "cni-podman", "nerdctl", "virbr", "lxdbr", "lxcbr")
# Reserved for documentation, so only a default route leads there.
_ANYWHERE = ("192.0.2.1", "2001:db8::1")


def is_engine_bridge(name: str) -> bool:
    """Whether an engine made this bridge.

    Docker names a network's bridge after its id. An admin's `br0` or `br-ex` is the node's.
    """
    is_dockers = len(name) == 15 and name[:3] == "br-" and not name[3:].strip("0123456789abcdef")
    return is_dockers or name.startswith(_BRIDGES)


def stays_on_node(name: str) -> bool:
    return name == "lo" or is_engine_bridge(name)


def usable(host: Host) -> list[str]:
    return [name for name, link in netns.links(host).items() if link["up"] and link["addresses"]]


def leading_to(host: Host, address: str) -> str | None:
    """The interface through which the node reaches an address."""
    path = netns.path_to(host, address)
    source = path["source"] if path else ""
    return next((n for n, link in netns.links(host).items() if source in link["addresses"]), None)


def for_cluster(host: Host, peers: Iterable[str | None]) -> str | None:
    """The interface to the first peer that is off the node, or the default route's, or the only."""
    candidates = [name for name in usable(host) if not stays_on_node(name)]
    routed = (leading_to(host, address) for address in (*peers, *_ANYWHERE) if address)
    only = candidates[0] if len(candidates) == 1 else None
    return only or next((name for name in routed if name in candidates), None)


def selected(variable: str, value: str, names: list[str]) -> list[str]:
    """What a variable selects of these names. Empty if its library would fail on it."""
    if variable != NCCL_INTERFACE:
        return value.split(",") if set(value.split(",")) <= set(names) else []
    excluding, value = value.startswith("^"), value.removeprefix("^")
    exact, value = value.startswith("="), value.removeprefix("=")
    wanted = tuple(entry.partition(":")[0] for entry in value.split(",") if entry)
    return [n for n in names if (n in wanted if exact else n.startswith(wanted)) != excluding]


def nccl_default(names: list[str]) -> list[str]:
    """The interfaces that NCCL picks: InfiniBand, or else all that it does not know as local."""
    infiniband = [name for name in names if name.startswith("ib")]
    return infiniband or [name for name in names if not name.startswith(("docker", "lo"))]


def for_nccl(name: str, names: list[str]) -> str:
    """Spell an interface's name for NCCL, which reads a bare name as a prefix."""
    return name if set(selected(NCCL_INTERFACE, name, names)) <= {name} else f"={name}"
