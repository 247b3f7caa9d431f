"""The host's network, PID namespace and /dev/shm, which ranks need to meet at full speed."""

from __future__ import annotations

import os

from hpc_hook.base.data import dig
from hpc_hook.base.hints import Iterator
from hpc_hook.edits import AddMount, Edit, JoinHostNamespace, SetEnv, SetHostname
from hpc_hook.host import launchers, netns, paths
from hpc_hook.job.distributed import SHM, has_own_shm
from hpc_hook.plan import Container, Finding, Host
from hpc_hook.rules.pmix import ipc
from hpc_hook.rules.pmix.causes import SHARED_PIDS_WITHOUT_CGROUP
from hpc_hook.rules.pmix.launch import Launch

_SAFE = ("nosuid", "noexec", "nodev")
# podman makes a container's network first, and then names it by a path like any other.
_MADE_FOR_IT = ("netns-", "cni-")
_SHORT_ID = 12
_FILE = ("bind", "rprivate", "ro", *_SAFE)
# Each of these would lose its effect in the host's network.
_NETWORK_FLAGS = (
    *("--network", "--net", "--network-alias", "--ip", "--ip6", "--mac-address"),
    *("--publish", "-p", "--publish-all", "-P"),
    *("--dns", "--dns-search", "--dns-option", "--dns-opt"),
)


def has_own_network(container: Container, host: Host) -> bool:
    """Whether the container is in another network than its launcher."""
    network = container.namespace("network")
    return not launchers.is_own_network(host, network.joined) if network.joined else network.is_own


def why_network_stays(container: Container, launch: Launch, everything: bool) -> str | None:
    """Say why the network may not become the host's, if so. `everything` is the level `full`."""
    if "join-host-namespace" not in container.engine.can:
        return f"{container.engine.name} has made the namespaces already"
    if joined := _of_others(container, "network", "user"):
        return f"the container joins the {joined} namespace at {container.namespace(joined).joined}"
    if flag := launch.flags.first_of(*_NETWORK_FLAGS):
        return f"the user chose the network with {flag}"
    resolver = container.mount_at("/etc/resolv.conf")
    if not container.namespace("network").joined and resolver and resolver.is_engines:
        # The engine would go on to configure the host's network as the container's.
        return "the engine sets up this container's network after the start"
    if not (everything or launch.was_asked_for):
        return f"{launch.protocol} is the site's MpiDefault, and the job did not ask for it"
    if not (everything or (launch.flags.are_known and container.namespace("network").joined)):
        return "only the default network of `podman run` is given up without being asked"
    return None


def _of_others(container: Container, *kinds: str) -> str | None:
    """The first of these namespaces that the container shares, as a pod's member does."""
    names = ((kind, os.path.basename(container.namespace(kind).joined)) for kind in kinds)
    return next((kind for kind, name in names if name and not name.startswith(_MADE_FOR_IT)), None)


def join_processes(container: Container, host: Host, launch: Launch) -> Iterator[Edit]:
    """Join the host's pids, /dev/shm and IPC namespace, as a rank with no container has them."""
    can_join = "join-host-namespace" in container.engine.can
    if not can_join or _of_others(container, *container.joined_namespaces()):
        return
    if not container.namespace("pid").is_hosts:
        yield JoinHostNamespace("pid", "ranks have distinct pids, and can copy from each other")
        if _is_mounted_anew(container, "/proc"):
            reason = "a user namespace cannot mount procfs for the host's PID namespace"
            yield AddMount("/proc", "/proc", "bind", ("rbind", "rprivate", *_SAFE), reason)
    if has_own_shm(container):
        yield AddMount(SHM, SHM, "bind", ("rbind", "rprivate", *_SAFE), "ranks share memory")
    yield from ipc.join_host(container, host, launch)
    node, name = netns.node_name(host), container.spec.get("hostname")
    is_renamed = name and name != node and not _is_named_by_id(container)
    if node and is_renamed and (variables := launch.unset({"NCCL_HOSTID": node})):
        yield SetEnv(variables, "NCCL takes ranks with different host names for different nodes")


def without_cgroup(before: Container, after: Container) -> Finding | None:
    """Note a container that has lost its PID namespace and has no cgroup, of which runc warns."""
    is_joined = before.namespace("pid").is_own and not after.namespace("pid").is_own
    has_none = after.caller.rootless and not dig(after.spec, "linux", "cgroupsPath")
    if is_joined and has_none and not after.engine.runs_crun():
        return SHARED_PIDS_WITHOUT_CGROUP.finding("info", "the level `full` joins the host's pids")
    return None


def join_network(container: Container, host: Host) -> Iterator[Edit]:
    """Do what podman's `--network=host` would have done."""
    yield JoinHostNamespace("network", "ranks reach the launcher and each other")
    if _is_mounted_anew(container, "/sys"):
        reason = "a user namespace cannot mount sysfs for the host's network"
        yield AddMount("/sys", "/sys", "bind", ("rbind", "rprivate", "ro", *_SAFE), reason)
    resolver = container.mount_at("/etc/resolv.conf")
    if resolver and resolver.is_engines and paths.entry(host, resolver.destination):
        reason = "the engine's name server is in the network that was left"
        yield AddMount(resolver.destination, resolver.destination, "bind", _FILE, reason)
    if _is_named_by_id(container) and (name := netns.node_name(host)):
        reason = "the container's id stands for an address of the network that was left"
        yield SetHostname(name, reason)
        if container.env.get("HOSTNAME") == container.spec["hostname"]:
            yield SetEnv({"HOSTNAME": name}, reason)


def _is_named_by_id(container: Container) -> bool:
    """podman's own files lie in a folder that is named after the id too."""
    name, file = container.spec.get("hostname") or "", container.mount_at("/etc/hostname")
    folder = os.path.basename(file.source.partition("/userdata/")[0]) if file else ""
    return container.namespace("uts").is_own and name == folder[:_SHORT_ID] != ""


def _is_mounted_anew(container: Container, path: str) -> bool:
    mount = container.mount_at(path)
    return container.in_user_namespace and mount is not None and not mount.is_bind
