"""The node and the installation."""

from hpc_hook.findings import Cause

PERSISTENCED_NOT_RUNNING = Cause(
    "persistenced-not-running",
    "nvidia-persistenced is not running, so each start has to wake the GPUs and may time out",
    "(admin) run `systemctl enable --now nvidia-persistenced`",
)
TOOLKIT_VULNERABLE = Cause(
    "toolkit-vulnerable",
    "the NVIDIA Container Toolkit has published flaws that an image can exploit",
    "(admin) upgrade nvidia-container-toolkit and libnvidia-container to 1.19.1 or later",
)
BAR1_EXHAUSTED = Cause(
    "bar1-exhausted",
    "a GPU's BAR1 memory is used up although no process holds the GPU",
    "(admin) drain the node and run `nvidia-smi --gpu-reset`, or reboot it",
)
SLURM_PMIX_UNUSABLE = Cause(
    "slurm-pmix-unusable",
    "Slurm cannot load PMIx on this node, so `srun --mpi=pmix` fails",
    "(admin) install Slurm's PMIx plugin and the libpmix that it was built for; some builds open "
    "libpmix.so, which is in the development package",
)
HOOK_NOT_ACTIVE = Cause(
    "hook-not-active",
    "an engine starts this user's containers without the hook",
    "(admin) run `hpc-hook install`",
)
HOOK_FOLDERS_STALE = Cause(
    "hook-folders-stale",
    "the site has changed hooks_dir, and the hook's drop-in still sets the earlier list",
    "(admin) run `hpc-hook install --refresh`",
)
HOOK_FILES_UNSAFE = Cause(
    "hook-files-unsafe",
    "the hook's files can be changed by others than root, or cannot be read by all users",
    "(admin) correct the owners and modes, or install hpc-hook as root with umask 022",
)
CONFIG_INVALID = Cause(
    "config-invalid",
    "the hook's configuration cannot be used, so containers start without the hook",
    "(admin) correct the file; `hpc-hook check-config` validates it",
)
PRECREATE_IN_STANDARD_FOLDER = Cause(
    "precreate-in-standard-folder",
    "a hook file has the stage precreate in a folder that CRI-O reads, and CRI-O will not start",
    "(admin) move the file to a folder that only podman reads; `hpc-hook install --refresh` moves "
    "the hook's own",
)
TRIAL_START_FAILED = Cause(
    "trial-start-failed",
    "a throwaway container did not start as it should",
    "(admin) start it with HPC_HOOK=off to tell a fault of the engine from one of the hook",
)
NODES_DIFFER = Cause(
    "nodes-differ",
    "some nodes differ from the rest",
    "(admin) bring them in line, or keep jobs from spanning both kinds",
)
SNAPSHOT_UNREADABLE = Cause(
    "snapshot-unreadable",
    "some snapshots are torn or damaged, and their nodes are left out",
    "(admin) keep the nodes' output apart: `srun --label`, or `srun --output=%N.json`",
)
