"""The node and the installation."""

from hpc_hook.findings import Cause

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
