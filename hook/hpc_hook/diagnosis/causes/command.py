"""The container's mounts and its command."""

from hpc_hook.findings import Cause

MOUNT_SOURCE_MISSING = Cause(
    "mount-source-missing",
    "the source of a mount, or a device file, does not exist on the node",
    "(user) create the path that the message names on every node of the job, or take the mount out",
)
MOUNT_TARGET_UNUSABLE = Cause(
    "mount-target-unusable",
    "a mount's target is missing from the image, or is a file where the source is a folder",
    "(user) mount a file on a file and a folder on a folder, at a path that the image has or "
    "that can be created",
)
WORKDIR_MISSING = Cause(
    "workdir-missing",
    "the working directory does not exist in the container, or is closed to its user",
    "(user) mount the folder, or name another with `-w` or `--container-workdir`",
)
COMMAND_NOT_IN_IMAGE = Cause(
    "command-not-in-image",
    "the command, or the interpreter in its first line, is not in the container",
    "(user) give its path in the image, or mount it; under pyxis write `sh -c 'COMMAND'`, as srun "
    "may look it up on the node; a script needs Unix line ends",
)
COMMAND_NOT_EXECUTABLE = Cause(
    "command-not-executable",
    "the container's user may not run the command",
    "(user) run `chmod a+rx` on it; (admin) keep containers off filesystems that have noexec",
)
IMAGE_WRONG_ARCHITECTURE = Cause(
    "image-wrong-architecture",
    "the program is built for another processor, or is a script with no #! line",
    "(user) use an image for the node's `uname -m`, or begin the script with `#!/bin/sh`",
)
USER_NOT_IN_IMAGE = Cause(
    "user-not-in-image",
    "the user or group that the container is to run as has no entry in the image",
    "(user) give it as a number, as in `--user $(id -u):$(id -g)`",
)
LIBRARY_NOT_IN_IMAGE = Cause(
    "library-not-in-image",
    "a library that the program needs is not in the container, or not on its search path",
    "(user) install it in the image, or mount its folder and add that to LD_LIBRARY_PATH",
)
LIBRARY_TOO_OLD = Cause(
    "library-too-old",
    "a program or library needs a newer C or C++ library than the image has",
    "(user) use an image as new as the system that built the file, or keep the node's libraries "
    "out of the container's mounts, LD_LIBRARY_PATH and LD_PRELOAD",
)
CAPABILITY_MISSING = Cause(
    "capability-missing",
    "the container lacks a capability that the program needs",
    "(user) add `--cap-add` with SYS_ADMIN to mount or to profile GPUs, SYS_PTRACE to debug, "
    "SYS_NICE for priorities, or IPC_LOCK to lock memory",
)
SECCOMP_DENIES_CALL = Cause(
    "seccomp-denies-call",
    "the seccomp profile denies a system call that the image's programs need",
    "(user) add `--security-opt seccomp=unconfined`; (admin) upgrade the engine, its runtime and "
    "libseccomp",
)
RLIMIT_REFUSED = Cause(
    "rlimit-refused",
    "the container asks for a higher resource limit than its launcher may set",
    "(user) take `--ulimit` out, or keep it within `ulimit -Ha`; create a stored container anew",
)
CONTAINER_READ_ONLY = Cause(
    "container-read-only",
    "the job writes to a path in the image or in a mount that is read-only",
    "(user) mount a folder of your own at that path; or add `--container-writable` for pyxis, "
    "`--rw` for enroot or `--writable-tmpfs` for Apptainer, or take out `--read-only`",
)
HOME_UNWRITABLE = Cause(
    "home-unwritable",
    "the container's user has no home folder that programs can write their caches to",
    "(user) add `-e HOME=/tmp`, or mount a folder of your own as the home",
)
