"""The check that tells whether a cause which a log suggests is the cause."""

CHECKS = {
    "persistenced-socket-no-mountpoint": "the socket is on the node, and the image lacks its path",
    "daemon-socket-missing": "`ls /run/nvidia-persistenced/socket` fails on the node",
}
