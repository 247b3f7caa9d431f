"""Namespaces and mounts: Docker, podman, containerd, runc, crun, enroot, pyxis and Apptainer."""

from hpc_hook.diagnosis.errno_text import MISSING, NO_SPACE, REFUSED, UNWRITABLE
from hpc_hook.diagnosis.signature import CERTAIN, HINT, LIKELY, WARNING, Clue, Signature

_NAMESPACES = [
    Signature(
        "proc-overmounted-nested",
        f"mount {{proc|/proc}} to {{|/}}proc: {REFUSED}",
        f"mount {{proc:/proc|proc->/proc|src=proc, dst=/proc}}**{REFUSED}",
        "mount(proc, *proc, proc, ~) = -1 EPERM",
        f"{{failed to mount|can't mount|cannot mount}} {{|new}} /proc~{REFUSED}",
        f"mounting {{proc|/proc}} to rootfs * /proc**{REFUSED}",
        f"dst:/proc flags:**{REFUSED}",
        "Operation not permitted - Failed to mount proc",
        f"Can't mount proc on *: {REFUSED}",
        f"error mounting /proc: {REFUSED}",
        f"mount /proc failed: {REFUSED}",
        f"failed to mount{{:|}} proc{{|fs}}{{| at *| on *| (type *| filesystem}}: {REFUSED}",
        "VFS: Mount too revealing",
        certain=False,
    ),
    Signature("proc-overmounted-nested", "mount: /proc: permission denied", weight=LIKELY),
    Signature(
        "proc-not-mounted",
        f"{{/proc/self/exe|/proc/self/mountinfo|/proc/self/mounts|/proc/self/maps}}: {MISSING}",
        "{is /proc mounted?|/proc is not mounted|/proc not mounted}",
        "Error, do this: mount -t proc proc /proc",
        "/proc must be mounted",
        f"open /proc/self/fd: {MISSING}",
        weight=LIKELY,
    ),
    Signature(
        "userns-denied",
        "{failed to|could not|can't} {create|init|unshare} {|a|new}user namespace",
        "user namespace{|s} {are|is|} {not enabled|not supported|not available|disabled}",
        "can't init user+mount namespaces",
        "may need to enable user namespaces",
        "Error during unshare(CLONE_NEWUSER)",
        "{mount|user} namespace requires privileges",
        "apparmor=DENIED **profile=unprivileged_userns",
        "apparmor=DENIED operation=userns_create",
        "{unshare|clone}(CLONE_NEWUSER~{failed|operation not permitted|EPERM|no space left}",
        "Creating new namespace failed",
        "Failed invoking the NEWUSER namespace runtime",
        "apparmor_restrict_unprivileged_userns is set to 1",
        "user namespace requires to set /proc/sys/",
        "rootless dockerd but need {user.max_user_namespaces|kernel.unprivileged_userns_clone}",
        "No permissions to {create|creating} {|a }new namespace",
        f"cannot clone: {{operation not permitted|permission denied|{NO_SPACE}}}",
        f"setting up uid map: {REFUSED}",
        f"/proc/self/{{uid_map|gid_map|setgroups}}{{:|(*):}} {REFUSED}",
        "Could not write info to setgroups: permission denied",
        "failed to start the child: fork/exec /proc/self/exe: "
        f"{{operation not permitted|permission denied|{NO_SPACE}}}",
        certain=False,
    ),
    Signature(
        "userns-denied",
        f"unshare: unshare failed: {{operation not permitted|permission denied|{NO_SPACE}}}",
        f"enroot-nsenter: failed to *: {REFUSED}",
        "Failed to clone a new set of namespaces",
        "Failed to create container process:",
        "user namespaces may not be enabled",
        "unshare: write failed /proc/self/uid_map",
        "user namespace {required|needed} but not allowed by configuration",
        f"failed to unshare {{|remaining }}namespaces: {REFUSED}",
        "Error while waiting event for user namespace mappings",
        # AppArmor lets the namespace be made, and takes its capabilities away.
        "bwrap: loopback: Failed RTM_NEW{ADDR|LINK}: Operation not permitted",
        f"enroot-mount: failed to {{drop|set}} *: {REFUSED}",
        weight=LIKELY,
    ),
    # Apptainer goes on with the fakeroot command.
    Signature("userns-denied", "No user namespaces available", weight=WARNING),
]

_PATHS = [
    Signature(
        "enroot-path-unwritable",
        f"cannot create directory */{{|.}}enroot*: {UNWRITABLE}",
        f"pyxis: {{mkdir: cannot create directory|mktemp: failed to create}} *: {UNWRITABLE}",
        f"mktemp: failed to create *enroot*: {UNWRITABLE}",
        f"pyxis: {{|slurmd: }}couldn't mkdir *: {UNWRITABLE}",
        f"pyxis: {{|slurmd: }}couldn't mkdir *: {MISSING}",
        f"pyxis: mktemp: failed to create *: {MISSING}",
        f"/enroot/{{docker|runtime|common}}.sh: line #: *: {UNWRITABLE}",
    ),
    # enroot's default for its runtime path, which only a login session creates.
    Signature(
        "enroot-path-unwritable runtime-dir-missing",
        f"mkdir: cannot create directory /run/user/#: {UNWRITABLE}",
        weight=CERTAIN + 1,
    ),
    Signature(
        "mount-source-denied",
        "enroot-mount: failed to mount: *: permission denied",
        f"error while creating mount source path *: {{mkdir|chown}} *: {REFUSED}",
        # Docker sets a volume's owner as root, which a root-squashed export refuses.
        f"{{Error response from daemon:|failed to copy file info for *:}} {{|failed to}} "
        f"{{chown|lchown}} /*: {REFUSED}",
        "invalid mount config for type bind: {stat *:|} permission denied",
        f"Error: {{chown|lchown|chmod}} /*/volumes/*: {REFUSED}",
        "Error: statfs /*: permission denied",
        "{cannot stat|error stat'ing file} /*: permission denied: OCI",
        "error mounting /* to rootfs at **: permission denied",
        "rootfs_linux.go:#: mounting /* to rootfs * caused stat /*: permission denied",
        "error binding the path /*: permission denied",
        "{while mounting|failed to get mount source|mount source} /**: permission denied",
        "failed to fulfil mount request: open /*: permission denied",
        f"can't remount /*: {REFUSED}",
        certain=False,
    ),
    Signature(
        "mount-source-denied image-storage-unsuitable",
        "/merged{:| private:} permission denied",
        "creating temporary passwd file for container**permission denied",
        weight=LIKELY,
    ),
    Signature(
        "mellanox-hook-failed",
        "mellanox.sh{ exited with return code|: line}",
        "enroot-mount: failed to mount: /{sys/class|dev}/infiniband",
        "Unknown MELLANOX device id",
        weight=LIKELY,
    ),
    Signature(
        "userns-denied",
        "{user namespace|mount namespace}~{failed|not permitted|permission denied|not allowed}",
        weight=HINT,
    ),
]

SIGNATURES = [*_NAMESPACES, *_PATHS]

CLUES: list[Clue] = []
