"""The check that tells whether a cause which a log suggests is the cause."""

CHECKS = {
    "rendezvous-address-unreachable": "rank 0 listens (`ss -ltn`), and other nodes cannot connect",
    "rendezvous-server-never-started": "`ss -ltn` on rank 0's node lacks the port",
    "bridge-address-advertised": "`ip -br addr` in the container shows only a bridge's address",
    "wrong-socket-interface": "another node cannot ping the address that the log shows",
    "mpi-dials-bridge": "`ip -br addr` shows the same address on two nodes",
    "hostname-loopback": "`getent hosts $(hostname)` in the container gives 127.x",
    "hostname-unresolvable": "`getent hosts NAME` fails in the container",
    "master-port-in-use": "`ss -ltnp` on rank 0's node shows the port before the job starts",
}
