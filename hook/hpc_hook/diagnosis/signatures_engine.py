"""What an engine needs of the node and of the user's account before it can start anything."""

from hpc_hook.diagnosis.errno_text import MISSING, REFUSED
from hpc_hook.diagnosis.signature import LAST_RESORT, LIKELY, WARNING, Clue, Signature

SIGNATURES = [
    Signature(
        "runtime-dir-missing",
        f"mkdir /run/user/#{{|/*}}: {{permission denied|{MISSING}}}",
        f"stat /run/user/#: {MISSING}",
        "XDG_RUNTIME_DIR directory * is not owned by the current user",
        "the path in $XDG_RUNTIME_DIR must be writable by the user",
        "XDG_RUNTIME_DIR is pointing to a path which is not writable",
        weight=LIKELY + 10,
    ),
    Signature(
        "subuid-missing",
        "insufficient UIDs or GIDs available in user namespace",
        "there might not be enough IDs available in the namespace",
        "could not use fakeroot: no {|valid }mapping entry found",
        "unable to setup user: invalid argument",
        weight=LIKELY + 10,
    ),
    # An image whose files all belong to root runs with one id.
    Signature(
        "subuid-missing",
        "no subuid ranges found for user",
        "Using rootless single mapping into the namespace",
        weight=WARNING,
    ),
    Signature(
        "newuidmap-unprivileged",
        "should have setuid or have filecaps setuid",
        "{newuidmap|newgidmap}: executable file not found",
    ),
    Signature(
        "newuidmap-unprivileged subuid-missing",
        f"{{newuidmap|newgidmap}}: {{write to|open of}} {{uid|gid}}_map failed: {REFUSED}",
        "cannot set{up| up} namespace using ~newuidmap",
        weight=LIKELY,
    ),
    Signature(
        "cgroup-not-delegated",
        "sd-bus call: {permission denied|interactive authentication|access denied}",
        "cannot open sd-bus",
        "rootless needs no limits + no cgrouppath",
        "unable to apply cgroup configuration",
        "the requested cgroup controller * is not available",
        "cannot specify resource limits without cgroups v2",
        f"error setting cgroup config for procHooks process**{MISSING}",
        weight=LIKELY,
    ),
    Signature(
        "cgroup-not-delegated",
        "there is no systemd user session available",
        weight=WARNING - 10,
    ),
    Signature(
        "engine-state-stale",
        "current system boot ID differs from cached boot ID",
        "database configuration mismatch",
        "try resetting the pause process with",
        "cannot re-exec process to join the existing user namespace",
        weight=LIKELY - 10,
        unless=Clue("namespace using ~newuidmap"),
    ),
    Signature(
        "engine-unreachable",
        "while trying to connect to the Docker {daemon socket|API}",
        "Cannot connect to the Docker daemon at",
    ),
    Signature(
        "engine-helper-missing",
        "could not find {slirp4netns|pasta}, the network namespace",
        "{slirp4netns|fuse-overlayfs|mksquashfs|unsquashfs}: executable file not found",
        "[ERROR] Command not found: {squashfuse|fuse-overlayfs|parallel|jq|zstd|mksq|unsq|curl}",
        "fuse: {device not found|failed to open /dev/fuse}",
        "{Failed to open() /dev/net/tun|open(/dev/net/tun):}",
        "pyxis: seccomp filter failed",
        "default OCI runtime {crun|runc} not found",
        "find runc path: exec: runc: executable file not found",
        "squashfuse_ll exited: {fuse|fusermount}",
        weight=LIKELY,
    ),
    Signature(
        "pyxis-not-loaded",
        "unrecognized option --container-{image|name|mounts}",
        "spank_pyxis.so{: Incompatible plugin version|: Dlopen of plugin file failed}",
        "SPANK plugin pyxis option * not found",
        "Incompatible Slurm plugin *spank_pyxis.so",
        "Failed to load plugin *spank_pyxis.so",
    ),
    Signature(
        "enroot-hook-failed", "enroot/hooks.d/{10|50}-* exited with return code", weight=LAST_RESORT
    ),
    Signature(
        "root-cannot-pivot",
        "failed to switch root: *: invalid argument",
        "pivot_root{|:|.:} invalid argument",
        weight=LIKELY + 10,
    ),
]

CLUES: list[Clue] = []
