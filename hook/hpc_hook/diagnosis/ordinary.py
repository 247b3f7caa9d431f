"""Failures that are no set-up fault, and that explain what other ranks print afterwards."""

from hpc_hook.diagnosis.signature import Clue

OUT_OF_GPU_MEMORY = (
    "CUDA {|error:|failure|failure #|runtime error (2) :}out of memory",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "cudaErrorMemoryAllocation",
)
CRASHES = (
    *OUT_OF_GPU_MEMORY,
    "illegal memory access",
    "device-side assert triggered",
    "Segmentation fault",
    "Signal 9 (SIGKILL) received",
    "oom{-|_}kill event",
    "Watchdog caught collective",
    "Error while creating shared memory segment",
)

RANK_DIED = Clue(*CRASHES)
RANK_OR_LINK_DIED = Clue(
    *CRASHES,
    "Connection {closed by remote peer|reset by peer}",
    "failed : Broken pipe",
    "Got completion {with|from}",
    "NCCL WARN {Call to ibv|Cuda failure|Could not open|Could not find|NET/OFI}",
)
# The job ended itself, or was ended, for a reason that it has already given.
ABORTED = Clue(
    "MPI_ABORT was invoked on rank",
    "invoking MPI_ABORT causes Open MPI to kill",
    "application called MPI_Abort",
    "DUE TO {TIME LIMIT|PREEMPTION|NODE FAILURE}",
)
