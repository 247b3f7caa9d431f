"""Reaching peers over TCP, once they are found: Gloo, NCCL, UCX and Open MPI."""

from hpc_hook.diagnosis.ordinary import CRASHES, RANK_DIED, RANK_OR_LINK_DIED
from hpc_hook.diagnosis.signature import (
    CERTAIN,
    HINT,
    LAST_RESORT,
    LIKELY,
    WARNING,
    Clue,
    Signature,
)
from hpc_hook.rules.rendezvous.signatures import BRIDGE, UNRESOLVED

LOOPBACK = "{127.0.|::1#|::1]}"
VIRTUAL = "{br-|docker|veth|virbr|cni|flannel|cali|lxcbr|lxdbr|tunl|podman|usb}"
NCCL_USING = "{NET/Socket : Using|Bootstrap : Using|NET : Using interface}"
NCCL_SYSTEM_ERROR = ("ncclSystemError", "unhandled system error")
_DISTRIBUTED = Clue(
    "{torch/distributed|torch.distributed|init_process_group|gloo/transport|ProcessGroupGloo}",
    "{misc/socket.cc|include/socket.h|btl_tcp_endpoint|MPIR_Init_thread|jax.distributed}",
)

# The words before a peer's address, and those after it that tell a failure from a retry.
NO_PEER = (
    (
        "{WARN Connect|Net : Connect|socketStartConnect: Connect|socketPollConnect: Connect"
        "|socketFinalizeConnect: Connect|Last error: Connect} to",
        "{~failed|~returned #(|**exceeded}",
    ),
    ("tcp/pair.cc:#] {connect [|connect timeout [|timed out connecting: ~remote=[}", ""),
    ("tcp/pair.h:#] Connect timeout [", ""),
    ("SO_ERROR: {Connection refused|No route to host|Connection timed out}, remote={|[}", ""),
    ("{mca_btl_tcp_endpoint_complete_connect]|Message:} connect() to", ""),
    ("connect(fd=#, dest_addr=", "~failed"),
)


def _no_peer_at(address: str) -> list[str]:
    return [before + address + after for before, after in NO_PEER]


SIGNATURES = [
    Signature(
        "wrong-socket-interface",
        "ifa != nullptr. Unable to find {address|interface} for",
        "Unable to find interface for: [",
        "no device found {matching|after excluding} * verify NCCL_OOB_NET_IFNAME",
        "{no socket interface found|No usable listening interface found}",
        "NET/Socket : no interface found",
        "NET/IB : No IP interface found",
        "WARN Socket creation failed : Address family not supported",
        "is neither AF_INET(2) nor AF_INET6",
        "ss1.ss_family == ss2.ss_family",
        "None of the TCP networks specified to be included for out-of-band",
        "Open MPI detected an inbound MPI TCP connection request from a peer",
        "invalid value was given for {btl|oob}_tcp_if_{include|exclude}",
        "unable to find a set of common task-to-task communication interfaces",
        "Every node should have a unique IP address",
        certain=False,
    ),
    Signature(
        "wrong-socket-interface mpi-dials-bridge",
        "received unexpected process identifier",
        "Open MPI accepted a TCP connection from what appears to be",
    ),
    Signature(
        "wrong-socket-interface bridge-address-advertised",
        "No interface found in the same subnet as remote address",
        "WARN Call to bind failed : Cannot assign requested address",
    ),
    Signature(
        "wrong-socket-interface hostname-unresolvable",
        "Unable to find address for{:| *; bind(2) for}",
        "invalid host/port description in business card",
        weight=LIKELY,
    ),
    Signature(
        "wrong-socket-interface",
        "UCX WARN network {device|devices} {eth|en|bond|ib}**{is|are} not available",
        weight=WARNING,
    ),
    # vLLM asks Ray for a sliver of the node at its own address, which Ray knows by another.
    Signature(
        "wrong-socket-interface rendezvous-address-unreachable",
        "No available node types can fulfill resource request ~node:*: 0.001",
        weight=LIKELY - 10,
    ),
    Signature(
        "wrong-socket-interface rendezvous-address-unreachable",
        *_no_peer_at(""),
        "tcp/pair.cc:#] {connect timeout|timed out connecting}",
        "WARN Call to connect {failed|timeout} :",
        "socket{Poll|Start}Connect: {exceeded|connect returned ~exceeded}",
        "Open MPI failed to TCP connect to a peer MPI process",
        "{process|daemon} was unable to complete a TCP connection",
        "Horovod was unable to connect to * on any",
        "network.NoValidAddressesFound",
        "does not know how to route a message to the specified daemon",
        weight=LIKELY + 5,
        unless=RANK_DIED,
        aftermath=True,
    ),
    Signature(
        "hostname-loopback wrong-socket-interface",
        "connectFullMesh failed",
        weight=LIKELY,
        unless=RANK_DIED,
        aftermath=True,
    ),
    Signature(
        "hostname-loopback wrong-socket-interface",
        *_no_peer_at(LOOPBACK),
        "connect [127.0.1.1]:",
        unless=RANK_DIED,
        aftermath=True,
    ),
    # Docker's bridge itself, which the node has and no container does.
    Signature(
        "mpi-dials-bridge wrong-socket-interface",
        "{mca_btl_tcp_endpoint_complete_connect]|Message:} connect() to {172.17.0.1|192.168.122.1}",
        weight=CERTAIN + 1,
        unless=RANK_DIED,
    ),
    Signature(
        "bridge-address-advertised mpirun-cannot-reach-nodes",
        "was unable to reliably start one or more daemons",
        weight=LIKELY,
        beside=Clue(f".0;tcp://{BRIDGE}"),
    ),
    Signature(
        "bridge-address-advertised wrong-socket-interface", *_no_peer_at(BRIDGE), unless=RANK_DIED
    ),
    # NCCL's "system error" follows any failed call and any crash of a peer: it needs a clue.
    Signature(
        "wrong-socket-interface",
        *NCCL_SYSTEM_ERROR,
        weight=LIKELY - 10,
        beside=Clue(f"{NCCL_USING} {{|**]}}{VIRTUAL}"),
        unless=RANK_OR_LINK_DIED,
    ),
    Signature(
        "bridge-address-advertised shm-too-small",
        *NCCL_SYSTEM_ERROR,
        weight=LIKELY - 15,
        beside=Clue(f"{NCCL_USING} {{|[0]}}eth0:{BRIDGE}"),
        unless=RANK_OR_LINK_DIED,
    ),
    Signature(
        "shm-too-small wrong-socket-interface bridge-address-advertised",
        *NCCL_SYSTEM_ERROR,
        weight=LAST_RESORT,
        unless=RANK_OR_LINK_DIED,
    ),
    Signature(
        "wrong-socket-interface rendezvous-address-unreachable",
        "{ncclInternalError|internal error - please report this issue to the NCCL}",
        "{ncclRemoteError|remote process exited or there was a network error}",
        weight=HINT,
        unless=RANK_OR_LINK_DIED,
    ),
    Signature(
        "wrong-socket-interface rendezvous-address-unreachable",
        "{No route to host|Network is unreachable|Connection timed out|Connection refused}",
        weight=HINT,
        beside=_DISTRIBUTED,
        unless=Clue(*CRASHES, "{refused|No route to host|timed out}, retrying"),
        aftermath=True,
    ),
    Signature(
        "hostname-unresolvable",
        UNRESOLVED,
        weight=HINT,
        beside=_DISTRIBUTED,
    ),
    Signature(
        "master-port-in-use",
        "Address already in use",
        weight=HINT,
        beside=_DISTRIBUTED,
    ),
]

CLUES: list[Clue] = []
