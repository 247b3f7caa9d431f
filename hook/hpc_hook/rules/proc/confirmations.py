"""The check that tells whether a cause which a log suggests is the cause."""

CHECKS = {
    "proc-not-mounted": "`ls /proc/self` fails where the message was printed",
    "proc-hidepid": "`findmnt /proc` on the node shows hidepid",
    "proc-wrong-pid-namespace": "the engine runs in a container that has the node's /proc",
    "proc-overmounted-nested": "`findmnt -R /proc` where the engine runs shows mounts below it",
}
