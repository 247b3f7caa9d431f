"""Calls that a container may not make: capabilities, seccomp, limits and SELinux."""

from hpc_hook.diagnosis.errno_text import ANY_NOT_PERMITTED, REFUSED
from hpc_hook.diagnosis.signature import GENERAL, HINT, LIKELY, WARNING, Clue, Signature
from hpc_hook.diagnosis.threads import NEW_THREAD

SIGNATURES = [
    Signature(
        "capability-missing",
        "ERR_NVGPUCTRPERM",
        "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
        "mount: permission denied (are you root?)",
        "ptrace: Operation not permitted",
        "ptrace(PTRACE_{TRACEME|SEIZE|ATTACH}~Operation not permitted",
        "{cannot set niceness|sched_setscheduler|mlockall failed}~" + REFUSED,
        "RTNETLINK answers: Operation not permitted",
        "Access to performance monitoring and observability operations is limited",
        "You may not have permission to collect",
        "does not have permission to {access NVIDIA GPU Performance|profile on the target}",
        "{Could not attach to process|Could not trace the inferior process}",
        "must be superuser to {use mount|unmount}",
        "{setpriority|sched_setattr|pthread_setschedparam|mlockall}{|()}{"
        "| failed}: Operation not permitted",
        "Permission denied (you must be root)",
        "Try running again with elevated permissions",
        "LeakSanitizer does not work under ptrace",
        weight=LIKELY - 10,
    ),
    Signature(
        "seccomp-denies-call",
        f"{NEW_THREAD}~{ANY_NOT_PERMITTED}",
        "getaddrinfo() thread failed to start",
        "pthread_create failed (EPERM)",
        "{io_uring_setup|io_uring_queue_init|perf_event_open}~Operation not permitted",
        "Error disabling address space randomization: Operation not permitted",
        "pmix_progress_thread_start failed",
        "{close_range|faccessat2 failed|clone3 failed|personality(}~Operation not permitted",
        "Failed to close file descriptor for child process (Operation not permitted",
        "std::system_error what(): Operation not permitted",
        "{failed to create new OS thread (have * errno=1|return code from pthread_create() is 1}",
        weight=LIKELY + 5,
    ),
    Signature(
        "rlimit-refused",
        "error setting rlimit type",
        f"setrlimit RLIMIT_*: {REFUSED}",
    ),
    Signature(
        "selinux-label-confines",
        "scontext=system_u:system_r:container_t**permissive=0",
        weight=GENERAL,
    ),
    # A script goes on with the limit that it had.
    Signature(
        "rlimit-refused",
        "cannot modify limit: Operation not permitted",
        "ulimit: error setting limit (Operation not permitted)",
        "not allowed to raise maximum limit",
        weight=WARNING,
    ),
    Signature(
        "capability-missing seccomp-denies-call",
        "Operation not permitted",
        weight=HINT,
        # A file's owner is a matter of its filesystem.
        unless=Clue("changing {ownership|permissions} of", "failed to chown", "Error: chmod /"),
    ),
    Signature(
        "capability-missing",
        "{SYS_PTRACE|SYS_ADMIN|SYS_NICE|IPC_LOCK} capability",
        weight=HINT,
    ),
]

CLUES: list[Clue] = []
