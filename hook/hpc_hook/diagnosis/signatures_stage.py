"""Messages that name only the step of a start that failed, with that step's usual causes."""

from hpc_hook.diagnosis.signature import CATCH_ALL, LAST_RESORT, Clue, Signature

SIGNATURES = [
    Signature(
        "image-storage-unsuitable image-storage-full image-damaged",
        "packer failed to pack",
        "error unpacking rootfs",
        "error extracting layer",
        "apply_whiteout()",
        "failed to {register|extract} layer",
        "Error while applying layer",
        "ApplyLayer exit status",
        "adding layer with blob",
        "{creating|error creating} overlay mount to",
        "{error creating|creating} read-write layer with ID",
        "creating container storage:",
        "error initializing graphdriver",
        "root filesystem extraction failed",
        weight=LAST_RESORT,
    ),
    Signature(
        "image-damaged engine-helper-missing",
        "Failed to mount squashfs image",
        weight=LAST_RESORT,
    ),
    Signature(
        "image-damaged image-storage-full",
        "processing tar file(",
        "conveyor failed to get",
        "while creating squashfs:",
        "Failed squashing image",
        "failed to create container filesystem",
        weight=LAST_RESORT,
    ),
    Signature(
        "registry-unreachable registry-denied image-not-found",
        "Error response from daemon: {Get|Head} http",
        "{Error while pulling image|error pulling image|pinging container registry}",
        weight=LAST_RESORT,
    ),
    Signature(
        "registry-unreachable image-not-found registry-denied",
        "failed to get checksum for docker://",
        "initializing source docker://",
        "failed to resolve reference",
        "{ErrImagePull|ImagePullBackOff}",
        "Failed to pull {singularity |apptainer |}image",
        weight=CATCH_ALL,
    ),
    Signature(
        "mount-source-denied mount-target-unusable command-not-executable",
        "OCI {|runtime }permission denied",
        weight=LAST_RESORT,
    ),
    # podman says this of any file that the runtime missed.
    Signature(
        "command-not-in-image mount-source-missing",
        "attempted to invoke a command that was not found",
        "OCI {runtime command |}not found",
        weight=LAST_RESORT,
    ),
    Signature(
        "command-not-in-image workdir-missing",
        "Container command {|* }not found or does not exist",
        weight=LAST_RESORT,
    ),
    Signature(
        "mount-target-unusable mount-source-missing mount-source-denied",
        "container creation failed: {mount|failed to add|unable to add}",
        "error mounting /* to rootfs at",
        "enroot-mount: failed to",
        "invalid mount config for type",
        "invalid volume specification",
        "--container-mounts: invalid format",
        "pyxis: mount {source|target} must be",
        weight=LAST_RESORT,
    ),
    Signature(
        "engine-helper-missing",
        "{slirp4netns failed|pasta failed with exit code}",
        "netavark{:| (exit code #):} {code|iptables|nftables|unable to|Netlink error}",
        "failed to resolve session directory",
        weight=LAST_RESORT,
    ),
    Signature(
        "engine-state-stale userns-denied",
        "cannot re-exec process",
        "cannot set user namespace",
        "{could not get runtime:|error creating libpod runtime}",
        weight=LAST_RESORT,
    ),
]

CLUES: list[Clue] = []
