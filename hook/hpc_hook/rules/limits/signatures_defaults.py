"""An engine's defaults for tasks, open files, the user's name and NUMA calls."""

from hpc_hook.diagnosis.signature import LIKELY, WARNING, Clue, Signature

_TRY_AGAIN = "Resource temporarily unavailable"

SIGNATURES = [
    Signature(
        "pids-limit-too-low",
        f"pthread_create{{|()}}{{| failed}}{{| for thread # of #}}: {_TRY_AGAIN}",
        f"{{Thread creation failed:|thread: |fork: retry:|System error #:}} {_TRY_AGAIN}",
        f"std::system_error{{| what():}} {_TRY_AGAIN}",
        "failed to create new OS thread",
        "fork rejected by pids controller",
        "pthread_create failed (EAGAIN)",
        "System unable to allocate necessary resources for OMP thread",
        weight=LIKELY,
    ),
    Signature(
        "pids-limit-too-low seccomp-denies-call", "can't start new thread", weight=LIKELY - 5
    ),
    Signature(
        "nofile-too-low",
        "Too many open files",
        "received 0 items of ancdata",
        weight=LIKELY - 5,
        # These have limits of their own.
        unless=Clue("Too many open files in system", "{inotify|fsnotify} {watcher|instance}"),
    ),
    Signature("uid-has-no-name", "getpwuid(): uid not found", "No user exists for uid"),
    Signature(
        "uid-has-no-name", "No username set in the environment", "unknown userid", weight=LIKELY
    ),
    Signature(
        "uid-has-no-name",
        "cannot find name for user ID",
        "whoami: unknown uid",
        "I have no name!@",
        weight=WARNING,
    ),
    # Most programs go on, with their memory wherever it falls.
    Signature(
        "numa-calls-denied",
        "{get_mempolicy|set_mempolicy|mbind}{:|():| failed:} Operation not permitted",
        "Error message: failed to bind memory",
        weight=WARNING,
    ),
]

CLUES: list[Clue] = []
