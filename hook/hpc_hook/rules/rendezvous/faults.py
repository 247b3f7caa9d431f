"""Faults of a network namespace. `host` is that namespace: the node's, or a container's own."""

from __future__ import annotations

from hpc_hook.base.hints import Iterator
from hpc_hook.base.variables import number
from hpc_hook.findings import Cause, Finding
from hpc_hook.host import Host, netns
from hpc_hook.job import distributed
from hpc_hook.rules.rendezvous import causes, hosts, interfaces


def fault(cause: Cause, host: Host, evidence: str, remedy: str = "") -> Finding:
    """Make a warning that shows the network's links and routes."""
    return cause.finding("warning", evidence, *netns.picture(host), remedy=remedy)


def loopback(host: Host) -> Finding | None:
    """Report a loopback interface that is down."""
    link = netns.links(host).get("lo")
    return fault(causes.LOOPBACK_DOWN, host, "lo is down") if link and not link["up"] else None


def outward(host: Host) -> list[str]:
    """The addresses through which anything but loopback goes."""
    links = netns.links(host)
    return [links[name]["addresses"][0] for name in interfaces.usable(host) if name != "lo"]


def master_is_remote(node: Host, env: dict[str, str], known: str | None) -> bool:
    """Whether MASTER_ADDR is another node's, the only sign of several nodes in some jobs."""
    address = hosts.look_up(known, env.get("MASTER_ADDR", ""))
    if address is None or (path := netns.path_to(node, address)) is None or path["local"]:
        return False
    return not interfaces.stays_on_node(interfaces.leading_to(node, address) or "lo")


def variables(host: Host, env: dict[str, str], known: str | None, spans: bool) -> Iterator[Finding]:
    """Check the address and interface variables.

    `known` is the container's /etc/hosts. `spans`: the job has several nodes.
    """
    for name in distributed.ADDRESS_VARIABLES:
        if env.get(name):
            yield from _address(host, env, name, known, spans)
    for name in distributed.INTERFACE_VARIABLES:
        if env.get(name):
            yield from _interface(host, name, env[name], spans)


def _address(
    host: Host, env: dict[str, str], name: str, known: str | None, spans: bool
) -> Iterator[Finding]:
    setting, address = f"{name}={env[name]}", hosts.look_up(known, env[name])
    if address is None:
        if known is not None and not outward(host):
            evidence = f"{setting} is not in /etc/hosts, and there is no network to ask DNS over"
            yield fault(causes.HOSTNAME_UNRESOLVABLE, host, evidence)
    elif hosts.is_loopback(address):
        # Any other name may be loopback on rank 0's node alone, where that does no harm.
        everywhere = env[name] == "localhost" or netns.literal(env[name])
        if spans and everywhere and _is_one_group(env, name):
            evidence = f"{setting} is loopback, in a job of several nodes"
            yield causes.RENDEZVOUS_ADDRESS_UNREACHABLE.finding("warning", evidence)
    elif trouble := _trouble_with(host, address, _must_be_own(env, name)):
        shown = setting if address == env[name] else f"{setting} ({address})"
        yield fault(causes.RENDEZVOUS_ADDRESS_UNREACHABLE, host, f"{shown} {trouble}")


def _is_one_group(env: dict[str, str], name: str) -> bool:
    """A step may as well run a job of its own on each node."""
    return distributed.declares_nodes(env) or (name == "MASTER_ADDR" and "WORLD_SIZE" in env)


def _must_be_own(env: dict[str, str], name: str) -> bool:
    return name == "VLLM_HOST_IP" or number(env, "NODE_RANK", "RANK", otherwise=-1) == 0


def _trouble_with(host: Host, address: str, must_be_own: bool) -> str:
    path = netns.path_to(host, address)
    if path is None or path["local"]:
        return ""
    if not path["source"]:
        return "has no route"
    return "is not an address of this container, which has to listen on it" if must_be_own else ""


def _interface(host: Host, name: str, value: str, spans: bool) -> Iterator[Finding]:
    chosen = interfaces.selected(name, value, interfaces.usable(host))
    if not chosen:
        trouble = "names no interface that is up and has an address"
    elif spans and all(map(interfaces.stays_on_node, chosen)):
        trouble = f"selects {', '.join(chosen)}, which other nodes cannot reach"
    else:
        return
    yield fault(causes.WRONG_SOCKET_INTERFACE, host, f"{name}={value} {trouble}")
