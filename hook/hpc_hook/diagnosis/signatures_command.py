"""The last steps of a start: mounts, the command, its libraries, capabilities and seccomp."""

from hpc_hook.diagnosis.errno_text import MISSING, REFUSED
from hpc_hook.diagnosis.signature import LIKELY, REPORTED, WARNING, Clue, Signature

# Below the causes that know the very file or library in such a message.
_GENERAL = WARNING + 1

_MOUNTS = [
    Signature(
        "mount-source-missing",
        "--container-mounts: source path does not exist",
        "bind source path does not exist",
        "mount source * doesn't exist",
        weight=LIKELY - 10,
        certain=True,
        unless=Clue("{mount source|source path does not exist:} /*{nvidia|libcuda}"),
    ),
    Signature(
        "mount-source-missing",
        f"Error: statfs /*: {MISSING}",
        f"Error: stat /dev/*: {MISSING}",
        f"while adding custom device *: {MISSING}",
        weight=_GENERAL,
    ),
    Signature(
        "mount-source-missing mount-target-unusable",
        f"enroot-mount: failed to mount: * at *: {MISSING}",
        weight=LIKELY - 10,
    ),
    Signature(
        "mount-target-unusable",
        "enroot-mount: failed to mount: * at *: not a directory",
        "enroot-mount: failed to create {directory|file}:",
        "error mounting /* to rootfs at **{not a directory|read-only file system}",
        "crun: mount /* to *: not a directory",
        "trying to mount a directory onto a file",
        "destination * doesn't exist in container",
        "to mount list: destination must be an absolute path",
        "Base home directory does not exist within the container",
        "ERROR : Target /*/mnt/final/* doesn't exist",
        weight=LIKELY - 10,
    ),
    Signature("mount-target-unusable", "Non existant bind point (*) in container", weight=WARNING),
    Signature(
        "workdir-missing",
        "pyxis: couldn't chdir to",
        "Error: workdir * does not exist on container",
        "chdir to cwd (*) set in config.json failed",
        "enroot-switchroot: failed to change directory",
        weight=LIKELY,
    ),
]

_COMMAND = [
    Signature(
        "command-not-in-image",
        f"error: execve(): *: {MISSING}",
        "executable file {|* }not found in $PATH",
        f"container process{{:|caused|caused:}} exec: *: stat *: {MISSING}",
        f"exec user process caused{{|:}} {MISSING}",
        f"exec container process (missing dynamic library?) *: {MISSING}",
        f"enroot-switchroot: failed to execute: *: {MISSING}",
        "/etc/rc: {exec: line #|line #: exec}: *: not found",
        "bad interpreter: No such file",
        f"/usr/bin/env: *: {MISSING}",
        "srun: fatal: Can not execute",
        "unable to find the specified executable file",
        weight=_GENERAL,
    ),
    Signature(
        "command-not-in-image",
        f"exec /*: {MISSING}",
        weight=_GENERAL,
        unless=Clue(f"/usr/libexec/*: {MISSING}", f"fork/exec /{{usr|proc|opt|run}}*: {MISSING}"),
    ),
    # A script goes on after this, and its job may pass.
    Signature("command-not-in-image", ": command not found", weight=REPORTED),
    Signature(
        "home-unwritable",
        "{Permission denied|Read-only file system}: {/|/root/|/nonexistent/}.{cache|config|local}",
        "{Permission denied|Read-only file system}: /.triton",
        weight=LIKELY - 10,
    ),
    Signature(
        "command-not-executable",
        "error: execve(): *: permission denied",
        "container process{:|caused|caused:} exec: *: permission denied",
        "exec user process caused{|:} permission denied",
        "open executable: permission denied",
        "enroot-switchroot: failed to execute: *: permission denied",
        weight=LIKELY,
    ),
    Signature(
        "image-wrong-architecture",
        "exec format error",
        weight=LIKELY - 10,
        unless=Clue("could not insert *: exec format error"),
    ),
    Signature(
        "user-not-in-image",
        "no matching entries in {passwd|group} file",
    ),
    Signature(
        "library-not-in-image",
        "{loading shared libraries|ImportError|OSError}: lib*: cannot open shared object file",
        "loading shared libraries: /*: cannot open shared object file",
        "Error loading shared library lib",
        "a shared library is likely missing in the image",
        weight=_GENERAL,
    ),
    Signature(
        "library-too-old",
        "version {GLIBC_|GLIBCXX_|CXXABI_}~not found (required by",
        weight=LIKELY + 10,
    ),
]

_PRIVILEGES = [
    Signature(
        "capability-missing",
        "ERR_NVGPUCTRPERM",
        "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES",
        "mount: permission denied (are you root?)",
        "ptrace: Operation not permitted",
        "ptrace(PTRACE_{TRACEME|SEIZE|ATTACH}~Operation not permitted",
        "{cannot set niceness|sched_setscheduler|mlockall failed}~" + REFUSED,
        "RTNETLINK answers: Operation not permitted",
        weight=LIKELY - 10,
    ),
    Signature(
        "seccomp-denies-call",
        "pthread_create failed{| for thread # of #}: Operation not permitted",
        "getaddrinfo() thread failed to start",
        "pthread_create failed (EPERM)",
        "{io_uring_setup|io_uring_queue_init|perf_event_open}~Operation not permitted",
        "Error disabling address space randomization: Operation not permitted",
        weight=LIKELY + 5,
    ),
    Signature(
        "rlimit-refused",
        "error setting rlimit type",
        f"setrlimit RLIMIT_*: {REFUSED}",
    ),
]

SIGNATURES = [*_MOUNTS, *_COMMAND, *_PRIVILEGES]

CLUES: list[Clue] = []
