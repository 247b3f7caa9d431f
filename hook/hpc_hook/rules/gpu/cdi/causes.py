"""CDI devices."""

from hpc_hook.findings import Cause

CDI_SPEC_STALE = Cause(
    "cdi-spec-stale",
    "a CDI spec lists a file or device that the node no longer has",
    "(admin) generate the spec again after each driver change; for NVIDIA, `nvidia-ctk cdi "
    "generate --output=/etc/cdi/nvidia.yaml`",
)
CDI_DEVICE_UNRESOLVABLE = Cause(
    "cdi-device-unresolvable",
    "no usable CDI spec defines the requested device",
    "(admin) put a spec in /etc/cdi or /var/run/cdi; for NVIDIA, `nvidia-ctk cdi generate "
    "--output=/etc/cdi/nvidia.yaml`; (user) `nvidia-ctk cdi list` shows the valid names",
)
ENGINE_LACKS_CDI = Cause(
    "engine-lacks-cdi",
    "the container engine does not understand CDI device names",
    "(admin) use podman 4.1 or later, or Docker 25 or later with the cdi feature on",
)
CDI_SPEC_TOO_NEW = Cause(
    "cdi-spec-too-new",
    "a CDI spec is newer than the container engine can read, so the engine finds no device in it",
    "(admin) upgrade the engine, or for NVIDIA replace each such file with `nvidia-ctk cdi generate"
    " --feature-flag=no-additional-gids-for-device-nodes --output=FILE`, and set"
    " NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS to that flag in"
    " /etc/nvidia-container-toolkit/nvidia-cdi-refresh.env; (user) under podman with the hook,"
    " export HPC_HOOK_DEVICES=NAME in place of `--device NAME`",
)
CDI_SPEC_CONFLICT = Cause(
    "cdi-spec-conflict",
    "two CDI specs in one folder define the same device, so neither counts",
    "(admin) remove the older file, or give it an ending other than .yaml and .json",
)
CDI_SPEC_INVALID = Cause(
    "cdi-spec-invalid",
    "a CDI spec cannot be read, so its devices are not available",
    "(admin) correct the file or generate it again, and make it readable by all users",
)
CDI_KIND_NOT_ALLOWED = Cause(
    "cdi-kind-not-allowed",
    "the container's environment names a kind of CDI device that an image may not ask for",
    "(user) name the device in HPC_HOOK_DEVICES where the container is started; (admin) or add "
    "its kind to rules.gpu.image_kinds",
)
CDI_HOOK_FAILED = Cause(
    "cdi-hook-failed",
    "a hook of a CDI spec failed",
    "(admin) generate the spec again with the installed version of the vendor's tool",
)
CDI_GROUP_UNAVAILABLE = Cause(
    "cdi-group-unavailable",
    "a CDI device needs a group that a rootless container cannot be given",
    "(admin) add the user to the group that owns the device files on the host; (user) then start "
    "with `podman --runtime crun run --group-add keep-groups`",
)
