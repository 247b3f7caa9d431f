"""Remedies for the failures of NVIDIA's real hook and tool, on the stand-in driver.

Most jobs are started by runc alone, which takes a fraction of an engine's time.
"""

import pytest

from lab import PODMAN_CRUN, needs, toolkit
from lab.driver import ALLOW_GPUS, GPU_IMAGE, LIBRARIES, VERSION, build_image
from lab.toolkit import CDI_SPEC, CLI, CONFIG
from remedies import DOCTOR, OUTPUT, ROOTFS, Case, add_job_command, as_root, each, follow, scratch

pytestmark = [needs.real_nvidia]

NVML = f"{LIBRARIES}/libnvidia-ml.so.{VERSION}"
FLAGS = "--no-cgroups --utility --device=all --ldconfig=@/sbin/ldconfig"


def own_hook(cause, words, call, **more):
    return as_root(cause, words, f"HOOK='{call}' job", **more)


def configure(setting):
    return f"nvidia-ctk --quiet config --config-file={CONFIG} --in-place --set {CLI}.{setting}"


def put_aside(path):
    """The fault of a file that is gone, and the command that installs it again."""
    return {"fault": f"mv {path} /mnt/aside", "command": f"mv /mnt/aside {path} && ldconfig"}


VARIABLES = [
    as_root(
        "unknown-gpu-device",
        "name GPUs by UUID (`nvidia-smi -L`)",
        "job NVIDIA_VISIBLE_DEVICES={}",
        before="9",
        instead="$(nvidia-smi -L | grep -om1 'GPU-[-0-9a-f]*')",
    ),
    as_root(
        "driver-too-old",
        "an image built for the CUDA version that nvidia-smi shows",
        "job 'NVIDIA_REQUIRE_CUDA=cuda>={}'",
        before="99.0",
        instead="12.4",
    ),
    as_root(
        "gpu-requirement-unmet",
        "NVIDIA_DISABLE_REQUIRE=1",
        "job 'NVIDIA_REQUIRE_ARCH=arch>=9.0' {}",
    ),
    as_root("gpu-requirement-invalid", "cuda>=12.2", "job 'NVIDIA_REQUIRE_CUDA={}'", before="12.2"),
    as_root(
        "too-many-requirements",
        'merge them into one variable, where a comma means "and"',
        before="NVIDIA_REQUIRE_{1..40}='cuda>=11.0'",
        instead="NVIDIA_REQUIRE_ALL=" + ",".join(["'cuda>=11.0'"] * 40),
    ),
    as_root(
        "imex-channels-invalid", "or unset it", before="NVIDIA_IMEX_CHANNELS=first", instead=""
    ),
    as_root(
        "mig-selection-invalid",
        "unset NVIDIA_MIG_CONFIG_DEVICES",
        before="NVIDIA_MIG_CONFIG_DEVICES=0",
        instead="",
    ),
    as_root(
        "driver-capability-missing",
        "NVIDIA_DRIVER_CAPABILITIES=all",
        "JOB=/encode job {}",
    ),
]
IMAGE = [
    as_root(
        "mount-point-blocked",
        "remove what is at that path",
        "job",
        fault=f"mkdir -p {ROOTFS}/usr/bin/nvidia-smi/full",
        command=f"rm -r {ROOTFS}/usr/bin/nvidia-smi",
    ),
    as_root(
        "container-files-unreadable",
        "check the permissions and links",
        "job",
        fault=f"ln -s cuda {ROOTFS}/usr/local/cuda",
        command=f"rm {ROOTFS}/usr/local/cuda",
    ),
    as_root(
        "image-link-escapes",
        "replace the link in the image with one that stays inside it",
        "job",
        fault=f"ln -s ../../../.. {ROOTFS}/usr/local/cuda",
        command=f"ln -sfn /tmp {ROOTFS}/usr/local/cuda",
    ),
    as_root(
        "mount-point-unwritable",
        "create the empty file in the image",
        "job",
        fault=f"mount --bind -o ro {ROOTFS}/usr/bin {ROOTFS}/usr/bin",
        command=f"umount {ROOTFS}/usr/bin && touch {ROOTFS}/usr/bin/nvidia-smi"
        f" && mount --bind -o ro {ROOTFS}/usr/bin {ROOTFS}/usr/bin",
    ),
    as_root(
        "delegate-out-of-resources",
        "space or quota where the container is stored",
        "job",
        fault=f"cd {ROOTFS} && mount -t tmpfs -o nr_inodes=2 lab run && touch run/filler",
        command=f"mount -o remount,nr_inodes=99 {ROOTFS}/run",
    ),
    as_root(
        "ldconfig-failed",
        f"set {CLI}.debug to a file in config.toml",
        "job",
        fault=f"rm {ROOTFS}/etc/ld.so.cache && mkdir {ROOTFS}/etc/ld.so.cache",
        command=f"{configure('debug=/mnt/log')}; job; grep 'Renaming.*ld.so.cache' /mnt/log"
        f" && rmdir {ROOTFS}/etc/ld.so.cache",
    ),
]
NODE = [
    as_root(
        "toolkit-missing", "install nvidia-container-toolkit", "job", **put_aside(f"/usr/bin/{CLI}")
    ),
    as_root(
        "delegate-library-missing",
        "install libnvidia-container1 and run `ldconfig`",
        "job",
        **put_aside(f"{LIBRARIES}/libnvidia-container.so.1"),
    ),
    as_root(
        "driver-library-not-found",
        "install the driver's libraries on the host and run `ldconfig`",
        "job",
        **put_aside(NVML),
    ),
    as_root(
        "host-ldcache-stale", "ldconfig", "job", fault="echo x > /etc/ld.so.cache", command="{}"
    ),
    as_root(
        "ldconfig-not-found",
        '"@/sbin/ldconfig"',
        "job",
        fault=configure("ldconfig=@/sbin/ldconfig.gone"),
        command=configure("ldconfig={}"),
    ),
    as_root(
        "delegate-unknown-user",
        f"remove {CLI}.user in config.toml",
        "job",
        fault=configure("user=root:nogpu"),
        command=f"sed -i '/^user = /d' {CONFIG}",
    ),
    *(
        as_root(
            "driver-root-missing",
            f"take `root` out of [{CLI}] in {CONFIG}",
            line,
            fault=configure("root=/run/nvidia/driver"),
            command=f"sed -i '/^root = /d' {CONFIG}",
            named_by=named_by,
        )
        for line, named_by in (("job", DOCTOR), ("RUNTIME=hpc-hook-runtime job", OUTPUT))
    ),
    as_root(
        "toolkit-config-invalid",
        f"correct {CONFIG}",
        "RUNTIME=hpc-hook-runtime job",
        fault=f"echo '[broken' >> {CONFIG}",
        command=f"sed -i '$d' {CONFIG}",
        named_by=OUTPUT,
    ),
    as_root(
        "gpu-delegate-timeout",
        "a higher rules.gpu.timeout",
        "RUNTIME=hpc-hook-runtime job",
        fault=f"sed -i '1a [ $1 = --version ] || sleep 1.1' /usr/bin/{CLI} && mkdir /etc/hpc-hook"
        " && echo 'rules: {gpu: {timeout: 1}}' > /etc/hpc-hook/config.yaml",
        command="sed -i 's/timeout: 1/timeout: 30/' /etc/hpc-hook/config.yaml",
        named_by=OUTPUT,
    ),
    as_root(
        "second-injector",
        "remove any copy of NVIDIA's hook",
        "RUNTIME=hpc-hook-runtime EDIT='{}' job",
        before=f'spec["hooks"]["prestart"][0]["args"].insert(1, "-config={CONFIG}")',
        instead='del spec["hooks"]',
        named_by=OUTPUT,
        fails=False,
    ),
    as_root(
        "gpu-request-invalid",
        "correct or unset the variable",
        "RUNTIME=hpc-hook-runtime job NVIDIA_DRIVER_CAPABILITIES={}",
        before="utilty",
        instead="utility",
        named_by=OUTPUT,
    ),
]
CALL = f"configure {FLAGS} --pid=$pid {ROOTFS}"
OWN_HOOK = [
    own_hook(
        "delegate-bad-rootfs",
        "an absolute path other than /",
        f"{CLI} configure {FLAGS} --pid=$pid {{}}",
        before="rootfs",
        instead=ROOTFS,
    ),
    own_hook(
        "delegate-bad-pid",
        "correct the --pid argument",
        f"{CLI} configure {FLAGS} --pid={{}} {ROOTFS}",
        before="null",
        instead="$pid",
    ),
    own_hook(
        "delegate-path-unset",
        "add PATH to the env of the hook",
        f"env -i {{}} LD_PRELOAD=/usr/libexec/lab/procfs.so /usr/libexec/lab/{CLI} {CALL}",
        instead="PATH=/usr/bin",
    ),
    own_hook(
        "cuda-compat-mode-conflict",
        "pass --cuda-compat-mode once, with mount, ldconfig or disabled",
        f"{CLI} configure --cuda-compat-mode={{}} {FLAGS} --pid=$pid {ROOTFS}",
        before="hook",
        instead="ldconfig",
    ),
    own_hook(
        "delegate-lacks-capabilities",
        "run it as root",
        f"{{}} {CLI} {CALL}",
        before="setpriv --reuid=job",
        instead="",
    ),
    own_hook(
        "namespace-entry-denied",
        "run it as root, or in the user namespace that owns the container",
        f"{{}} {CLI} --user {CALL}",
        before="unshare -r",
        instead="",
    ),
    own_hook(
        "delegate-proc-unreadable",
        "mount a whole procfs, without subset=pid",
        f'unshare -m sh -c "mount -t proc {{}} proc /proc && {CLI} {CALL}"',
        before="-o subset=pid",
        instead="",
    ),
    own_hook(
        "proc-wrong-pid-namespace",
        "a procfs of the PID namespace in which the engine and its hooks run",
        f"{{}} {CLI} {CALL}",
        before="unshare -pf --mount-proc",
        instead="",
    ),
    as_root(
        "hook-after-pivot-root",
        "from a prestart or createRuntime hook",
        'JOB=\'sleep 0.2; nvidia-smi\' EDIT=\'h = spec["hooks"]; h["{}"] = h.pop("prestart")\' job',
        before="poststart",
        instead="createRuntime",
    ),
    as_root(
        "proc-not-mounted",
        "add a proc mount to the OCI spec",
        "EDIT='{}' job",
        before='del spec["mounts"][0]; mount("proc", "/mnt", "proc")',
        instead="",
    ),
]
ENROOT = "enroot start gpu sh -c 'nvidia-smi | grep GPU-'"
ENROOTS_HOOK = "/etc/enroot/hooks.d/98-nvidia.sh"
UNDER_ENROOT = [
    Case(
        "gpu-not-passed",
        "NVIDIA_VISIBLE_DEVICES=void {} enroot start gpu"
        " sh -c 'look | grep libcuda.so.1 && exit; nvidia-smi; false'",
        "NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility",
    ),
    Case(
        "mig-capabilities-missing",
        f"export NVIDIA_MIG_CONFIG_DEVICES=all; {{}}; {ENROOT}",
        "unset NVIDIA_MIG_CONFIG_DEVICES",
        before=":",
    ),
    Case(
        "driver-file-unusable",
        ENROOT,
        "make the file that the message names readable for all",
        fault=f"chmod 600 {LIBRARIES}/libcuda.so.{VERSION}",
        command=f"chmod a+r {LIBRARIES}/libcuda.so.{VERSION}",
    ),
    Case(
        "device-permissions",
        ENROOT,
        "give /dev/nvidia* mode 0666",
        fault="chmod 600 /dev/nvidia*",
        command="chmod 0666 /dev/nvidia*",
    ),
    Case(
        "delegate-user-unmapped",
        ENROOT,
        "--user",
        fault=f"sed -i 's/^exec {CLI} --user/exec {CLI}/' {ENROOTS_HOOK}",
        command=f"sed -i 's/^exec {CLI}/& {{}}/' {ENROOTS_HOOK}",
    ),
    Case(
        "delegate-fork-refused",
        f"PROCESSES={{}} {ENROOT}",
        "raise the limit on processes (pids.max, `ulimit -u`)",
        before="1",
        instead="4096",
        fault=f"sed -i 's/^exec {CLI}/ulimit -u $PROCESSES; &/' {ENROOTS_HOOK}",
    ),
    Case(
        "ldconfig-sandbox-denied",
        ENROOT,
        "user.max_pid_namespaces",
        # The limit of the container's own user namespace, which ends with it.
        fault=f"sed -i '2i echo 0 > /proc/sys/user/max_pid_namespaces' {ENROOTS_HOOK}",
        command=f"sed -i '2s/0/100/' {ENROOTS_HOOK}",
    ),
    Case(
        "proc-not-mounted",
        ENROOT,
        "restore enroot's mounts.d/10-system.fstab",
        fault="sed -i.stock '/^.proc/d' /etc/enroot/mounts.d/10-system.fstab",
        command="cd /etc/enroot/mounts.d && mv 10-system.fstab.stock 10-system.fstab",
    ),
]
PODMAN = "podman run --rm --pull=never --network=none"
DOCKER = f"docker run --rm --pull=never --network=none {ALLOW_GPUS}"
SMI = "gpu sh -c 'nvidia-smi | grep GPU-'"
GENERATE = f"nvidia-ctk cdi generate --output={CDI_SPEC}"
OLDER_SPEC = "nvidia-ctk cdi generate --feature-flag=no-additional-gids-for-device-nodes"
ALL = f"{PODMAN} --device nvidia.com/gpu=all {SMI}"
UNDER_ENGINES = [
    Case("cdi-device-unresolvable", ALL, GENERATE, command="{}", undo=f"rm {CDI_SPEC}"),
    Case(
        "cdi-spec-too-new",
        ALL,
        f"{OLDER_SPEC} --output=FILE",
        # The group makes the tool write a version that podman 4 lacks. No podman has version 9.
        fault=f"chgrp job /dev/nvidia0 && chmod 660 /dev/nvidia0 && {GENERATE}"
        f" && grep additionalGids {CDI_SPEC}"
        f" && sed -i 's/^cdiVersion: 0/cdiVersion: 9/' {CDI_SPEC}",
        command=f"{OLDER_SPEC} --output={CDI_SPEC}",
        undo=f"rm {CDI_SPEC} && chgrp root /dev/nvidia0 && chmod 666 /dev/nvidia0",
    ),
    Case(
        "cdi-spec-stale",
        ALL,
        GENERATE,
        fault=f"{GENERATE} && sed -i s/{VERSION}/535.1.2/ {CDI_SPEC}",
        command="{}",
        undo=f"rm {CDI_SPEC}",
    ),
    Case(
        "cdi-hook-failed",
        ALL.replace("podman", PODMAN_CRUN),
        "generate the spec again",
        fault=f"{GENERATE} && sed -i s/::/=/ {CDI_SPEC}",
        command=GENERATE,
        undo=f"rm {CDI_SPEC}",
    ),
    Case(
        "rootless-needs-no-cgroups",
        f"{PODMAN} -e NVIDIA_VISIBLE_DEVICES=all {SMI}",
        f"set no-cgroups = true under [{CLI}] in {CONFIG}",
        instead="no-cgroups = true",
        fault=configure("no-cgroups=false"),
        command=f"sed -i 's/^no-cgroups.*/{{}}/' {CONFIG}",
    ),
    Case(
        "nvidia-hook-in-cdi-mode",
        f"{DOCKER} --gpus all {{}} {SMI}",
        "--runtime=nvidia",
        fault=f"{GENERATE} && sed -i.auto 's/^mode = .*/mode = \"cdi\"/' {CONFIG}",
        undo=f"mv {CONFIG}.auto {CONFIG} && rm {CDI_SPEC}",
        user=False,
    ),
]
OLD_TOOL = {
    "fault": f"cp /srv/old/lib* {LIBRARIES} && cp /srv/old/{CLI} /usr/libexec/lab",
    "command": f"cp /srv/new/lib* {LIBRARIES} && cp /srv/new/{CLI} /usr/libexec/lab",
}
OLD = [
    own_hook(
        "driver-files-in-image",
        "remove the driver's packages and files (nvidia-smi, libnvidia-*, libcuda.so.*)",
        f"{CLI} {CALL}",
        fault=f"{OLD_TOOL['fault']} && ln -s libnvidia-ml.so.1 {ROOTFS}{NVML}",
        command=f"rm {ROOTFS}{LIBRARIES}/libnvidia-*",
    ),
    as_root("toolkit-version-mismatch", "install the same version", "job", **OLD_TOOL),
    own_hook(
        "persistenced-socket-exists",
        "upgrade libnvidia-container to 1.12.0 or later",
        f"{CLI} {CALL} && {CLI} {CALL}",
        **OLD_TOOL,
    ),
    Case(
        "device-node-unopenable",
        f"{{}} {ENROOT}",
        "ENROOT_RESTRICT_DEV=y",
        before="ENROOT_RESTRICT_DEV=n",
        fault=OLD_TOOL["fault"],
    ),
]


@pytest.fixture(scope="module")
def site(node):
    node.real_nvidia(gpus=1)
    build_image(node)
    encode = f"{LIBRARIES}/libnvidia-encode.so.{VERSION}"
    gpus, hook = ["NVIDIA_VISIBLE_DEVICES=all"], toolkit.STOCK_HOOK["hook"]
    add_job_command(node, GPU_IMAGE, "nvidia-smi | grep GPU-", gpus, [hook])
    node.must(
        f"cc -shared -Wl,-soname,libnvidia-encode.so.1 -o {encode} -x c /dev/null && ldconfig"
        f" && cc -o {ROOTFS}/encode -x c - -x none -Wl,--no-as-needed {encode}",
        stdin="int main() {}",
    )
    return node


def follow_apart(node, case):
    with scratch(node, "/etc", "/usr", "/srv") as host:
        follow(node, case, host)


@each([*VARIABLES, *IMAGE, *NODE, *OWN_HOOK])
def test_under_runc(site, case):
    follow_apart(site, case)


@pytest.fixture(scope="module")
def with_enroot(site):
    site.import_gpu_image("enroot", user=True, env=["NVIDIA_VISIBLE_DEVICES=all"])
    site.must("echo ENROOT_RESTRICT_DEV y >> /etc/enroot/enroot.conf")
    return site


@needs.enroot
@each(UNDER_ENROOT)
def test_under_enroot(with_enroot, case):
    follow_apart(with_enroot, case)


@pytest.fixture(scope="module")
def with_engines(site):
    site.add_stock_podman_hook()
    site.import_gpu_image("podman", user=True)
    site.must("nvidia-ctk runtime configure --runtime=docker")
    site.start_docker()
    site.import_gpu_image("docker")
    return site


@each(UNDER_ENGINES)
def test_under_podman_and_docker(with_engines, case):
    follow(with_engines, case)


@pytest.fixture(scope="module")
def two_releases(with_enroot):
    site = with_enroot
    for name in ("old", "new"):
        toolkit.install_cli(site, old=name == "old")
        files = f"{LIBRARIES}/libnvidia-container*.so.1 /usr/libexec/lab/{CLI}"
        site.must(f"mkdir /srv/{name} && cp {files} /srv/{name}")
    return site


@needs.enroot
@needs.old_nvidia_cli
@each(OLD)
def test_with_an_old_tool(two_releases, case):
    follow_apart(two_releases, case)
