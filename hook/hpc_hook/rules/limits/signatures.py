"""A full /dev/shm, which most programs meet as a bus error."""

from hpc_hook.diagnosis.errno_text import ANY_NO_SPACE, NO_SPACE
from hpc_hook.diagnosis.ordinary import RANK_DIED, RANK_OR_LINK_DIED
from hpc_hook.diagnosis.signature import HINT, LAST_RESORT, LIKELY, WARNING, Clue, Signature

# As NVIDIA's images, mount and df show Docker's 64 MB.
_DEFAULT_SIZE = (
    "SHMEM allocation limit is set to the default of 64MB",
    "/dev/shm type tmpfs (*size=65536k",
    "64M 0% /dev/shm",
    "0 100% /dev/shm",
)
# Any mapped file that is cut short gives a bus error, so the job must be one that shares memory.
_SHARES_MEMORY = Clue(
    "{NCCL INFO Channel|NCCL version|libnccl.so.2|vLLM is using nccl}",
    "{torch/distributed|torch.distributed|torch/utils/data|multiprocessing/|torchrun --n}",
    "{mca_btl_vader|mca_btl_sm.so|libmpi.so.12|libmpi.so.40|mpirun noticed|BAD TERMINATION OF ONE}",
    "{NCCL INFO Bootstrap|DataLoader(|deepspeed --|deepspeed/launcher|accelerate launch}",
    *_DEFAULT_SIZE,
)

SIGNATURES = [
    Signature(
        "shm-too-small",
        f"Call to {{posix_fallocate|fallocate}} failed : {NO_SPACE}",
        f"{{/dev/shm/nccl|/dev/shm/ucx|/dev/shm/vader|/dev/shm/sm_|/dev/shm/torch}}~{ANY_NO_SPACE}",
        f"unable to {{resize|write to}} file </torch_*: {NO_SPACE}",
        f"{NO_SPACE}{{:|(28):}} {{/dev/shm|/psm_|/torch_}}",
    ),
    Signature(
        "shm-too-small",
        "Error while creating shared memory segment",
        f"{{shm_open failed|shared_memory.py|SharedMemory(|shared memory segment}}**{ANY_NO_SPACE}",
        "failed to extend /dev/shm/",
        "{insufficient shared memory (shm)|Unexpected bus error encountered in worker}",
        "is killed by signal: Bus error",
        "dataloader's workers are out of shared memory",
        "unable to write to file </torch_",
        # posix_fallocate sets no errno, so the reason that follows may be any.
        "unable to allocate shared memory(shm) for file",
        f"{{shared memory object|_share_fd_cpu_(|_share_fd_()|_new_using_fd}}**{NO_SPACE}",
        "Unable to initialize shared memory key * to requested size",
        "there is not enough space for /dev/shm/",
        "Failed to increase the shared memory pool size",
        "Insufficient space in /dev/shm",
        "exceeds memory available in /dev/shm",
        "/dev/shm is too small",
        "failed during shared memory initialization**No space left",
        "exceeds /dev/shm size",
        "exceeds the capacity of /dev/shm",
        f"{{/dev/shm/psm|/dev/shm/sem.|/dev/shm/plasma}}~{ANY_NO_SPACE}",
        "Not enough memory to write total of # bytes",
        "could not resize shared memory segment",
        certain=False,
    ),
    Signature(
        "shm-too-small",
        "uct_iface_open(posix/memory) failed: Out of memory",
        "using md posix*: Out of memory",
        "Signal: Bus error (7)",
        "{Fatal Python error:|Caught signal 7 (|exited on signal 7 (} Bus error",
        "Bus error: nonexistent physical address",
        "EXIT STRING: Bus error",
        "traceback : Signal 7 (SIGBUS)",
        # How Python's launchers give the status of a worker that signal 7 ended.
        "{exit code:|exits with return code =|exits with return code} -7",
        "{ProcessExitedException: process # terminated with signal|died with <Signals.} SIGBUS",
        "SIGBUS received at time",
        "ncclShmOpen(",
        f"_multiprocessing.SemLock( ** {NO_SPACE}",
        weight=LIKELY,
    ),
    Signature(
        "shm-too-small",
        "{Bus error (core dumped)|nonexistent physical address|Bus error (signal 7)}",
        "{Signal 7 (SIGBUS) received|terminated with signal SIGBUS}",
        weight=LIKELY,
        beside=_SHARES_MEMORY,
    ),
    Signature(
        "shm-too-small", "{include/shm.h|misc/shmutils.cc|transport/shm.cc}:# -> 2", weight=LIKELY
    ),
    Signature(
        "shm-too-small",
        "Error while attaching to shared memory segment",
        weight=LIKELY,
        # A garbled message from the peer, and no lack of room.
        unless=Clue("attaching to shared memory segment ~(size 0)"),
    ),
    Signature(
        "shm-too-small",
        "because /dev/shm has only # bytes",
        "0 100% /dev/shm",
        weight=WARNING,
    ),
    Signature(
        "shm-too-small",
        "DataLoader worker (pid(s) *) exited unexpectedly",
        "{ncclSystemError|unhandled system error}",
        weight=LIKELY - 10,
        beside=Clue(*_DEFAULT_SIZE),
        unless=RANK_OR_LINK_DIED,
    ),
    Signature(
        "shm-too-small",
        "Bus error (core dumped)",
        weight=LAST_RESORT,
        unless=RANK_DIED,
    ),
    Signature(
        "shm-too-small",
        NO_SPACE,
        weight=HINT,
        beside=Clue("{shared memory|shared_memory|multiprocessing/|torch/utils/data}"),
    ),
    Signature(
        "shm-too-small",
        "terminated with signal SIGBUS",
        "Signal 7 (SIGBUS)",
        "received signal SIGBUS",
        "Bus error (signal 7)",
        weight=HINT,
        unless=RANK_DIED,
    ),
    Signature(
        "shm-too-small",
        "{insufficient|not enough|failed to allocate|unable to allocate"
        "|failed to create} shared memory",
        "{shared memory size|shared memory segment|shared memory region}~{too small|failed"
        "|exceeds}",
        weight=HINT,
    ),
]

CLUES: list[Clue] = []
