"""Access between a job's processes: cross-memory attach and passed descriptors."""

from hpc_hook.diagnosis.errno_text import ANY_NOT_PERMITTED, MISSING, REFUSED
from hpc_hook.diagnosis.ordinary import RANK_DIED
from hpc_hook.diagnosis.signature import LIKELY, WARNING, Clue, Signature

SIGNATURES = [
    Signature(
        "pidfd-getfd-denied",
        f"pidfd_open{{:|failed|error}}~{REFUSED}",
        f"pidfd_getfd~{ANY_NOT_PERMITTED}",
        f"pidfd_getfd{{(|failed}}**{ANY_NOT_PERMITTED}",
        "pidfd_getfd~permission denied",
    ),
    # So does a kernel that lacks the calls.
    Signature(
        "pidfd-getfd-denied",
        "does not support the pidfd_{getfd|open} syscall",
        "pidfd_{getfd|open}: function not implemented",
        certain=False,
    ),
    Signature(
        "cma-denied ranks-in-separate-userns",
        f"process_vm_{{readv|writev}}**{ANY_NOT_PERMITTED}",
        "process_vm_{readv|writev}**{permission denied|function not implemented}",
        "cma_copy():# <warn> CMA error 1",
        "CMA does not have sufficient permission",
        "CMA is not available. Set MV2_SMP_USE_CMA",
        "<warn> CMA {read|write} error",
        "Cannot {read from|write to} remote process",
    ),
    Signature(
        "cma-denied",
        "not available due to restrictive ptrace settings",
        "disabled because of ptrace protection",
        weight=WARNING,
    ),
    # Open MPI then copies the message another way.
    Signature(
        "cma-denied ranks-in-separate-userns",
        "{Read|Wrote} -1, expected *, errno = {1|13|38}",
        weight=WARNING,
    ),
    # Intel MPI gives no reason, and a bad buffer fails the same assertion.
    Signature("cma-denied ranks-in-separate-userns", "cma_read_nbytes == size", weight=LIKELY),
    Signature(
        "ranks-in-separate-userns", "not available due to different user namespaces", weight=WARNING
    ),
    Signature(
        "ranks-in-separate-userns",
        f"open(file_name=/proc/#/fd/*) failed: {REFUSED}",
        "Error returned from open in attach. Permission denied",
        certain=False,
    ),
    Signature(
        "ranks-in-separate-userns ranks-in-separate-pid-namespaces",
        f"open(file_name=/proc/#/fd/*) failed: {MISSING}",
        f"Error returned from open in attach. {MISSING}",
        aftermath=True,
    ),
    Signature(
        "ranks-in-separate-userns ranks-in-separate-pid-namespaces",
        "mm ep failed to connect to remote FIFO",
        "failed to connect to remote peer with mm",
        "ucp_ep_create(proc=#) failed: Shared memory error",
        weight=LIKELY,
        aftermath=True,
    ),
    Signature(
        "ranks-in-separate-userns",
        f"UCX ERROR shmat(shmid=#) failed: {REFUSED}",
        weight=LIKELY,
    ),
    Signature(
        "ranks-in-separate-pid-namespaces cma-denied",
        "{Read|Wrote} -1, expected *, errno = 3",
        weight=WARNING,
        aftermath=True,
    ),
    Signature(
        "ranks-in-separate-pid-namespaces ranks-in-separate-userns",
        "failed to attach to shmseg",
        f"{{shm_open(file_name=|shmat(shmid=}}~failed: {{{MISSING}|Invalid argument}}",
        "process_vm_{readv|writev}**No such process",
        weight=LIKELY,
        unless=RANK_DIED,
        aftermath=True,
    ),
]

CLUES = [
    Clue(
        "--userns=keep-id",
        "{apptainer|singularity} {exec|run}",
        shifts={"ranks-in-separate-userns": 15},
    ),
]
