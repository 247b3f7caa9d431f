"""An engine's defaults for tasks, open files, the user's name and NUMA calls."""

from hpc_hook.diagnosis.errno_text import ANY_NOT_PERMITTED, ANY_TRY_AGAIN
from hpc_hook.diagnosis.signature import GENERAL, HINT, LIKELY, WARNING, Clue, Signature
from hpc_hook.diagnosis.threads import NEW_THREAD

_TRY_AGAIN = "Resource temporarily unavailable"

SIGNATURES = [
    Signature(
        "pids-limit-too-low",
        f"{NEW_THREAD}~{ANY_TRY_AGAIN}",
        f"{{thread:|fork:|System error #:|RuntimeError:}} {_TRY_AGAIN}",
        "{return code from pthread_create() is|blas_thread_init function. Error code:} 11",
        f"std::system_error{{| what():}} {_TRY_AGAIN}",
        "failed to create new OS thread",
        "fork rejected by pids controller",
        "pthread_create failed (EAGAIN)",
        f"os.fork() BlockingIOError: [Errno 11] {_TRY_AGAIN}",
        "System unable to allocate necessary resources for OMP thread",
        weight=LIKELY,
    ),
    Signature(
        "pids-limit-too-low seccomp-denies-call",
        "can't start new thread",
        "Thread creation failed",
        "pthread_create failed",
        "pthread_create() failed",
        "failed to spawn thread",
        "Failed to create thread",
        "unable to create new native thread",
        "unable to create native thread",
        "blas_thread_init: {pthread_create|RLIMIT_NPROC}",
        "global thread pool has not been initialized",
        weight=LIKELY - 5,
    ),
    Signature(
        "nofile-too-low",
        "Too many open files",
        "received 0 items of ancdata",
        "system limit on number of pipes a process can open was reached",
        weight=LIKELY - 5,
        # These have limits of their own.
        unless=Clue("Too many open files in system", "{inotify|fsnotify} {watcher|instance}"),
    ),
    Signature(
        "nofile-too-low shm-too-small",
        "unable to open shared memory object~in read-write mode",
        weight=GENERAL,
        # Later releases give the reason.
        unless=Clue("in read-write mode:"),
    ),
    Signature("uid-has-no-name", "getpwuid(): uid not found", "No user exists for uid"),
    Signature(
        "uid-has-no-name",
        "No username set in the environment",
        "unknown user{id| #}",
        "No passwd entry for uid",
        "you do not exist in the passwd database",
        "{failed to retrieve user information for UID|Couldn't determine user account information}",
        "{could not look up local user ID|could not look up effective user ID}",
        "invalid null input: name",
        weight=LIKELY,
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
        f"{{get_mempolicy|set_mempolicy}}~{ANY_NOT_PERMITTED}",
        "{mbind|setting membind|migrate_pages|move_pages}{:|():| failed:} Operation not permitted",
        "Error message: failed to bind memory",
        weight=WARNING,
    ),
    Signature(
        "pids-limit-too-low",
        _TRY_AGAIN,
        weight=HINT,
    ),
    Signature(
        "nofile-too-low",
        "failed to set rlimit for open files",
        "{open files limit|open file limit|file descriptor limit}~too low",
        "max file descriptors~is too low",
        weight=HINT,
    ),
]

CLUES: list[Clue] = []
