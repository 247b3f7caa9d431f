"""The model of nvidia-container-cli does and refuses what the real tool does."""

import re

import pytest

from lab import PERSISTENCED, needs, nvidia, toolkit
from lab.driver import GPU_IMAGE, LIBRARIES, NEWER, build_image, make_libcuda, uuid
from lab.look import Start

pytestmark = [needs.root, needs.real_nvidia]

CONFIGURE = "--user configure --no-cgroups --ldconfig=@/sbin/ldconfig"
USUAL = f"{CONFIGURE} --compute --utility"
# A container as enroot makes one: the tool is a child, in the namespaces of the job to be.
START = f"""\
#!/bin/bash
set -e
mount -t tmpfs -o mode=755 lab /mnt && mkdir /mnt/upper /mnt/work /mnt/root && root=/mnt/root
mount -t overlay -o lowerdir={GPU_IMAGE},upperdir=/mnt/upper,workdir=/mnt/work lab $root
mount --rbind /proc $root/proc && mount -t tmpfs lab $root/dev && mount -t tmpfs lab $root/run
mount --rbind /dev /mnt/work && mount -t tmpfs lab /dev
cp -a /mnt/work/{{nvidia*,null,std*,fd}} /dev
eval "$BEFORE"
"$@" $root
exec chroot $root /usr/bin/look
"""
MODEL, REAL = "/srv/model/nvidia-container-cli", "/usr/bin/nvidia-container-cli"


@pytest.fixture(scope="module")
def tools(node):
    node.real_nvidia(gpus=3)
    build_image(node)
    make_libcuda(node, f"{GPU_IMAGE}/usr/local/cuda/compat", NEWER)
    node.write("/srv/start", START, 0o755)
    node.write(nvidia.CALLS, "")
    node.set_cli_fault()
    use_release(node)
    return node


def use_release(node, old=False):
    toolkit.install_cli(node, old)
    version = node.must(f"{REAL} --version").split()[1]
    nvidia.install_model(node, "cli.py", MODEL, version)


def outcome(node, tool, flags, before=""):
    """The status, the tool's message, and what the container has of the driver."""
    result = node.run(f"unshare -m /srv/start {tool} {flags}", env={"BEFORE": before})
    if result.returncode:
        said = re.search(r"nvidia-container-cli[: ].*", result.stdout)
        assert said, result.stdout
        return result.returncode, re.sub(r"/proc/\d+", "/proc/PID", said[0])
    [container] = Start(0, result.stdout).tasks
    mounts = [path for path in container.of("mount") if not path.startswith("/proc")]
    return 0, sorted(mounts), container.gpus, container.of("library")


def same(node, flags, before=""):
    real = outcome(node, REAL, flags, before)
    assert outcome(node, MODEL, flags, before) == real
    return real


@pytest.mark.parametrize(
    "flags",
    [
        f"{USUAL} --device=all",
        f"{USUAL} --device=2,,{uuid(0).lower()}",
        f"{USUAL} --device=0000:11:00.0 --device=00000000:12:00.0",
        f"{USUAL} --device 1 --cuda-compat-mode=ldconfig",
        f"{USUAL} --no-cntlibs --no-persistenced",
        f"{USUAL} --device=0 --no-devbind",
        f"{USUAL} --device=0 --display",
        f"{USUAL} --cuda-compat-mode=mount --no-cntlibs",
        f"{CONFIGURE} --utility --device=1",
        f"{CONFIGURE} --compute --cuda-compat-mode=disabled",
        f"{USUAL} --device=0 '--require=cuda>=99 brand=nvidia,driver>=550,driver<551'",
        f"{USUAL} '--require=brand=tesla'",
    ],
)
def test_both_make_the_same_container(tools, flags):
    assert same(tools, flags)[0] == 0


@pytest.mark.parametrize(
    ("flags", "before"),
    [
        (f"{USUAL} --frobnicate", ""),
        (f"--compute {CONFIGURE}", ""),
        (f"{USUAL} --load-kmods", ""),
        (f"{USUAL} --pid=one", ""),
        (f"{USUAL} --device=3", ""),
        (f"{USUAL} --device={uuid(7)}", ""),
        (f"{USUAL} --device=0000:17:00.0", ""),
        (f"{USUAL} --device=nvidia.com/gpu=0", ""),
        (f"{USUAL} --device=0 --mig-monitor=0", ""),
        (f"{USUAL} --imex-channel=all", ""),
        (f"{USUAL} --cuda-compat-mode=hook", ""),
        (f"{USUAL} --cuda-compat-mode=mount --cuda-compat-mode=ldconfig", ""),
        (f"{USUAL} --device=0 --mig-config=all", ""),
        (f"{USUAL} '--require=cuda>=12.5'", ""),
        (f"{USUAL} --device=0 '--require=arch>8.0 brand=tesla'", ""),
        (f"{USUAL} '--require=cuda>=cu118'", ""),
        (f"{USUAL} --ldconfig=@/sbin/ldconfig.real", ""),
        (f"{USUAL} --display", "rm /dev/nvidia-modeset"),
        (USUAL, "rm /dev/nvidiactl"),
        (USUAL, "umount -l $root/proc"),
        (USUAL, "mount -o remount,bind,ro $root"),
        (USUAL, f"ln -s ../../../../../x $root{LIBRARIES}/libcuda.so.550.54.15"),
    ],
)
def test_both_refuse_with_the_same_words(tools, flags, before):
    assert same(tools, flags, before)[0] == 1


def test_both_skip_a_program_that_is_not_on_their_path(tools):
    _, mounts, _, _ = same(tools, USUAL, "PATH=/usr/sbin")
    assert "/usr/bin/nvidia-smi" not in mounts


def test_a_debug_log_goes_on_after_the_error(tools):
    for tool in (REAL, MODEL):
        line = f"unshare -m /srv/start {tool} --debug=/dev/stderr {USUAL} --device=9 2>&1 | cat"
        lines = tools.must(line).splitlines()
        assert any("unknown device" in line for line in lines[:-4])


@needs.old_nvidia_cli
def test_an_old_release_refuses_new_flags_and_a_socket_that_exists(tools):
    use_release(tools, old=True)
    try:
        assert same(tools, f"{USUAL} --device=1")[0] == 0
        assert "unrecognized" in same(tools, f"{USUAL} --no-persistenced")[1]
        bound = "mount --bind /run $root/run"
        assert PERSISTENCED in same(tools, USUAL, bound)[1]
    finally:
        use_release(tools)
