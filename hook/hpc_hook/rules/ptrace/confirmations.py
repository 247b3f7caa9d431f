"""The check that tells whether a cause which a log suggests is the cause."""

CHECKS = {
    "pidfd-getfd-denied": "the kernel is 5.6 or later, and `--cap-add=SYS_PTRACE` cures it",
    "cma-denied": "the message goes away with `--cap-add=SYS_PTRACE`",
}
