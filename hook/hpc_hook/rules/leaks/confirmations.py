"""The check that tells whether a cause which a log suggests is the cause."""

CHECKS = {"leaked-gpu-workers": "`hpc-hook reap` on the node lists a process of an ended job"}
