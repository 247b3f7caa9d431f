"""The last steps of a start: mounts, the command and its libraries."""

from hpc_hook.diagnosis.errno_text import MISSING, REFUSED, UNWRITABLE
from hpc_hook.diagnosis.signature import GENERAL, HINT, LIKELY, REPORTED, WARNING, Clue, Signature

_DOT_FOLDER = ".{cache|config|local|triton|nv|keras|jupyter|ipython|conda|cupy|deepspeed}"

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
        f"container creation failed: {{open|stat|lstat}} /*: {MISSING}",
        f"crun: {{cannot stat|error stat'ing file}} /*: {MISSING}",
        f"failed to fulfil mount request: open /*: {MISSING}",
        f"error mounting /* to rootfs at **stat /*: {MISSING}",
        "is not shared from the host and is not known to Docker",
        weight=GENERAL,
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
        "{error creating|create|make} mountpoint **{read-only file system|permission denied"
        "|not a dir}",
        f"creating file /*/merged/*: {UNWRITABLE}",
        f"crun: {{mkdir|creating|create}} /*: {UNWRITABLE}",
        "{invalid container path|invalid mount path:} * {must be an absolute path"
        "|mount path must be}",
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
        "failed to set working directory",
        "crun: chdir{:| to}",
        "[ERROR] Could not change directory",
        weight=LIKELY,
    ),
]

_COMMAND = [
    Signature(
        "command-not-in-image",
        f"error: execve(): *: {MISSING}",
        "executable file {|* }not found in $PATH",
        f"container {{process|init}}{{:|caused|caused:}} exec: *: stat *: {MISSING}",
        f"exec user process caused{{|:}} {MISSING}",
        f"exec container process (missing dynamic library?) *: {MISSING}",
        f"enroot-switchroot: failed to execute: *: {MISSING}",
        "/etc/rc: {exec: line #|line #: exec}: *: not found",
        "bad interpreter: No such file",
        f"/usr/bin/env: *: {MISSING}",
        "srun: fatal: Can not execute",
        "unable to find the specified executable file",
        "cannot execute: required file not found",
        f"[FATAL tini (#)] exec * failed: {MISSING}",
        f"FATAL: stat /*: {MISSING}",
        "{entrypoint.sh|actions/exec|d/runscript}: {line |}#: exec: *: not found",
        "mpirun was unable to launch the specified application as it could not",
        f"execvp error on file * ({MISSING}",
        weight=GENERAL,
    ),
    Signature(
        "command-not-in-image",
        f"exec /*: {MISSING}",
        weight=GENERAL,
        unless=Clue(f"/usr/libexec/*: {MISSING}", f"fork/exec /{{usr|proc|opt|run}}*: {MISSING}"),
    ),
    # A script goes on after this, and its job may pass.
    Signature("command-not-in-image", ": command not found", weight=REPORTED),
    Signature(
        "home-unwritable",
        f"{UNWRITABLE}: {{/|/*/}}{_DOT_FOLDER}",
        f"{UNWRITABLE}: {{/.|/root|/nonexistent}}",
        f"{{cannot create directory|cannot touch}} {{/|//|/root/|/home/*/}}.*: {UNWRITABLE}",
        "cannot cache function *: no locator available",
        "failed to initialize build cache at",
        weight=LIKELY - 10,
    ),
    Signature(
        "container-read-only home-unwritable",
        "[Errno 30] Read-only file system",
        "{cannot create|cannot touch|could not create|unable to create}*: Read-only file system",
        weight=GENERAL,
    ),
    Signature(
        "home-unwritable",
        "problem when trying to write in your cache folder",
        "set the MPLCONFIGDIR environment variable to a writable",
        weight=WARNING,
    ),
    Signature(
        "command-not-executable command-not-in-image",
        "error: execve(): *: permission denied",
        "container {process|init}{:|caused|caused:} exec: *: {permission denied|is a directory}",
        "exec user process caused{|:} permission denied",
        f"open executable: {REFUSED}",
        "enroot-switchroot: failed to execute: *: permission denied",
        "[FATAL tini (#)] exec * failed: permission denied",
        ".sh: permission denied",
        "bad interpreter: permission denied",
        "exists but it is not executable",
        "/bin/sh: 1: /*: permission denied",
        "failed to map segment from shared object",
        weight=LIKELY,
    ),
    Signature(
        "image-wrong-architecture",
        "exec format error",
        weight=LIKELY - 10,
        unless=Clue("could not insert *: exec format error"),
    ),
    Signature(
        "image-wrong-architecture",
        "cannot execute binary file",
        "Illegal instruction (core dumped)",
        "{CPU does not support x86-64-v|CPU ISA level is lower than required}",
        "qemu: uncaught target signal",
        weight=GENERAL,
    ),
    Signature(
        "user-not-in-image",
        "unable to find {user|group}",
        weight=LIKELY,
        beside=Clue("Error response from daemon", "OCI runtime {create|exec|error}"),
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
        "Could not load library lib*. Error: lib*: cannot open shared object",
        "{RuntimeError|dlopen failed|with error}: lib*: cannot open shared object file",
        weight=GENERAL,
    ),
    Signature(
        "library-too-old",
        "version {GLIBC_|GLIBCXX_|CXXABI_}~not found",
        "{undefined symbol:|relocation error:}**version GLIBC_",
        weight=LIKELY + 10,
    ),
    Signature(
        "library-not-in-image",
        "cannot open shared object file",
        weight=HINT,
        unless=Clue(
            "Could not {load dynamic|dlopen} library",
            "NCCL INFO NET/Plugin",
            "couldn't load driver",
        ),
    ),
    Signature(
        "container-read-only home-unwritable",
        "Read-only file system",
        weight=HINT,
    ),
]

SIGNATURES = [*_MOUNTS, *_COMMAND]

CLUES: list[Clue] = []
