"""Workers that outlive their job, as ps and nvidia-smi show them and the next job meets them."""

from hpc_hook.diagnosis.ordinary import OUT_OF_GPU_MEMORY
from hpc_hook.diagnosis.signature import LIKELY, WARNING, Clue, Signature

_DEAD_HOLDERS = (
    "{VLLM::Engine|VLLM::Worker|sglang::sched|pt_main_thread}* <defunct>",
    "C Unknown Error #MiB",
    # Ray's idle workers should hold nothing. The pid's last digit makes the start long enough.
    "{0|1|2|3|4|5|6|7|8|9} C ray::IDLE #MiB",
)
_ZOMBIE = "{python|python3|ray::IDLE|pt_data_worker}{|]} <defunct>"
# Ray's tracebacks name its workers too, so the row's terminal and CPU time must stand before them.
_LEFTOVER_WORKER = Clue(
    *_DEAD_HOLDERS,
    "{pts/|?}~:# {ray::|VLLM::|sglang::}",
    _ZOMBIE,
    "{ray::RayWorker|ray::Worker}* <defunct>",
    "spawn_main(~) --multiprocessing-fork",
    "F...m {python|pt_main_thread|VLLM::}",  # fuser's row for a mapped device
    "{VLLM::Engine|VLLM::Worker|sglang::sched}* #MiB",
    "{C [Not Found]|, [Not Found],} #MiB",
)

SIGNATURES = [
    Signature("leaked-gpu-workers", *_DEAD_HOLDERS, weight=WARNING),
    # Any container without an init collects zombies, so the log must be about GPU memory.
    Signature("leaked-gpu-workers", _ZOMBIE, weight=WARNING, beside=Clue("Volatile Uncorr. ECC")),
    Signature(
        "leaked-gpu-workers",
        *OUT_OF_GPU_MEMORY,
        "on startup is less than desired GPU memory utilization",
        "No available memory for the cache blocks",
        "The memory capacity is unbalanced",
        "{devices are|is/are} busy or unavailable",
        weight=LIKELY,
        beside=_LEFTOVER_WORKER,
    ),
]

CLUES: list[Clue] = []
