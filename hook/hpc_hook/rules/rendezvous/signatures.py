"""Finding rank 0 and resolving names: c10d, torchrun, Gloo and MPI's launchers."""

from hpc_hook.diagnosis.ordinary import CRASHES, RANK_DIED
from hpc_hook.diagnosis.signature import LAST_RESORT, LIKELY, WARNING, Clue, Signature

# The default pools of Docker and podman. Sites use the rest of 172.16/12 for real networks.
BRIDGE = "{172.17.|172.18.0.|172.19.0.|10.88.0.|10.89.0.}"
UNRESOLVED = (
    "{Name or service not known|Temporary failure in name resolution|No address associated"
    "|nodename nor servname}"
)
IN_USE = "{address already in use|EADDRINUSE}"

# Each is followed by the store's address.
NO_STORE = (
    "client socket has timed out after * while trying to connect to {|(}",
    "client socket has failed to connect to any network address of (",
    "TCP client failed to connect/validate to host",
)
# Old releases raise the bare error, so only the traceback says which socket it was.
_OPENING_STORE = Clue("store = TCPStore(", "return TCPStore(", "_rendezvous_handler store =")


def _no_store_at(address: str) -> list[str]:
    return [message + address for message in NO_STORE]


_STORE = [
    Signature(
        "rendezvous-address-unreachable rendezvous-server-never-started",
        *NO_STORE,
        "client socket has timed out",
        "{RuntimeError|TimeoutError}: connect() timed out",
        "connect() timed out. Original timeout was",
        weight=LIKELY,
        unless=RANK_DIED,
        aftermath=True,
    ),
    Signature(
        "rendezvous-address-unreachable rendezvous-server-never-started",
        "connection to the C10d store has failed",
        weight=LIKELY,
        # These show that the store had been reached, and its node went away later.
        unless=Clue(*CRASHES, "has failed to {shutdown the rendezvous|send a keep-alive}"),
    ),
    Signature(
        "rendezvous-address-unreachable rendezvous-server-never-started",
        "RuntimeError: Connection {timed out|refused}",
        weight=LIKELY,
        beside=_OPENING_STORE,
        unless=RANK_DIED,
    ),
    Signature(
        "rendezvous-server-never-started rendezvous-address-unreachable",
        *_no_store_at("{127.0.0.1|localhost|0.0.0.0}"),
        weight=LIKELY + 10,
        unless=RANK_DIED,
    ),
    Signature(
        "bridge-address-advertised rendezvous-server-never-started",
        *_no_store_at(BRIDGE),
        weight=LIKELY + 15,
        unless=RANK_DIED,
    ),
    Signature("hostname-loopback", *_no_store_at("127.0.1.1"), certain=False),
    Signature(
        "rendezvous-address-unreachable",
        "client socket has failed to connect to **(errno: {113|110} -",
        "{DistNetworkError|RuntimeError}: {No route to host|Network is unreachable}",
        weight=LIKELY,
    ),
    Signature(
        "master-port-in-use",
        f"server socket has failed to {{listen|bind}} **{IN_USE}",
        "{RuntimeError|DistNetworkError|DistStoreError}: Address already in use",
        "name: EADDRINUSE, message:",
        "{nccl_port|port_base|dist_init_port} is used by a process already",
        "distributed communication on port #, but another process",
        f"gloo/transport/tcp/~bind~{IN_USE}",
        "{0.0.0.0|localhost}:29500~{address already in use|is already in use}",
    ),
    Signature(
        "rendezvous-address-unreachable rendezvous-server-never-started",
        "RendezvousTimeoutError",
        "Timed out initializing process group in store based barrier",
        "{DistStoreError|RuntimeError}: Socket Timeout",
        "Failed to connect to GCS",
        weight=LAST_RESORT,
        unless=RANK_DIED,
    ),
    Signature(
        "master-port-in-use rendezvous-address-unreachable",
        "server socket has failed to listen on any local network address",
        "Call to bind failed : Address already in use",
        "(errno: 98 - Address already in use)",
        weight=LIKELY,
    ),
]

_NAMES = [
    Signature(
        "hostname-unresolvable",
        "rp != nullptr. Unable to find address for",
        f"host not found: {UNRESOLVED}",
        "{getaddrinfo failed : |error encountered when getting address info :} Name or service",
        f"gethostbyname(**gaierror: [Errno {{-|}}#] {UNRESOLVED}",
        "{gethostbyname failed,|unable to get host address for}",
        certain=False,
    ),
    Signature(
        "hostname-unresolvable",
        "socket.{getfqdn|gethostname}())**{gaierror|herror}",
        "_matches_machine_hostname **gaierror",
        # The names of nodes and pods end in a number, and those of public servers do not.
        "ssh: Could not resolve hostname *-worker-#",
        "ssh: Could not resolve hostname *#:",
        weight=LIKELY,
    ),
    # Downloads and git fail in the same words, so a launcher must be at work.
    Signature(
        "hostname-unresolvable",
        "ssh: Could not resolve hostname",
        weight=LIKELY,
        beside=Clue(
            "{ORTE|PRTE} {was unable to reliably start|has lost communication}",
            "{horovodrun -|mpirun --allow-run|ssh exited with exit code}",
        ),
    ),
    # c10d retries, and in Kubernetes the name often appears a moment later. It also tries IPv6
    # first, which fails for every IPv4 address and on many hosts for localhost.
    Signature(
        "hostname-unresolvable",
        "cannot be retrieved (gai error: {-2|-3|-5|8}",
        weight=WARNING,
        unless=Clue("network addresses of ({localhost|#.#.#.#},", "- Init COMPLETE"),
    ),
    Signature(
        "hostname-unresolvable",
        "Unable to resolve hostname to a (local) address",
        weight=LIKELY - 10,
        beside=Clue("connectFullMesh failed", *NO_STORE),
    ),
]

SIGNATURES = [*_STORE, *_NAMES]

CLUES = [
    # vLLM ended one engine's workers, so the ranks that wait belong to a second engine.
    Clue("Terminating local vLLM worker processes", shifts={"rendezvous-server-never-started": 40}),
    Clue(*NO_STORE, "connectFullMesh failed", shifts={"hostname-unresolvable": 40}),
    # Gloo's loopback address then comes from a name that did not resolve.
    Clue(
        "Using the loopback address as fallback",
        shifts={"hostname-loopback": 20, "hostname-unresolvable": 35},
    ),
]
