"""`enroot start` beside enroot's own NVIDIA hook, without Slurm."""

import pytest

from lab import needs
from lab.driver import CUDA_ENV, NEWER, VERSION, uuid
from lab.twins import Twins, gpu_stack

pytestmark = [needs.root, needs.enroot]

ALL = [0, 1, 2, 3]
# Otherwise enroot binds the whole of /dev, and every GPU opens whatever was asked.
RESTRICTED = "ENROOT_RESTRICT_DEV=y enroot start"
CAPABILITIES = "-e NVIDIA_DRIVER_CAPABILITIES"


def set_up(node):
    gpu_stack(node)
    node.must("mknod -m 666 /dev/gdrdrv c 1 3")


@pytest.fixture(scope="module")
def nodes():
    with Twins(set_up, "enroot") as twins:
        yield twins


@pytest.fixture
def twins(nodes):
    """With new root filesystems, as a start leaves its mount points and links in them."""

    def unpack(node):
        node.import_gpu_image("enroot", "plain", user=True)
        node.import_gpu_image("enroot", "cuda", user=True, env=CUDA_ENV, compat=True)

    nodes.both(unpack)
    return nodes


@pytest.mark.parametrize(
    ("line", "gpus", "libcuda"),
    [
        ("enroot start cuda", ALL, NEWER),
        ("enroot start --root --rw cuda", ALL, NEWER),
        (f"{RESTRICTED} cuda", ALL, NEWER),
        (f"{RESTRICTED} -e NVIDIA_VISIBLE_DEVICES=1,{uuid(3)} cuda", [1, 3], NEWER),
        (f"NVIDIA_VISIBLE_DEVICES=2 {RESTRICTED} cuda", [2], NEWER),
        (f"{RESTRICTED} -e NVIDIA_VISIBLE_DEVICES=none cuda", [], NEWER),
        (f"{RESTRICTED} -e NVIDIA_VISIBLE_DEVICES=void cuda", [], None),
        (f"{RESTRICTED} -e NVIDIA_VISIBLE_DEVICES=0 plain", [0], None),
        (f"{RESTRICTED} -e NVIDIA_VISIBLE_DEVICES=0 {CAPABILITIES}=all plain", [0], VERSION),
        (f"{RESTRICTED} plain", [], None),
        ("enroot start -m /run:/run:rbind cuda", ALL, NEWER),
    ],
)
def test_a_start_is_what_enroots_hook_made_it(twins, line, gpus, libcuda):
    [container] = twins.compare(f"{line} look").hooked.tasks
    assert (container.gpus, container.libcuda) == (gpus, libcuda)


def test_forward_compatibility_outlasts_ldconfig_and_a_second_start(twins):
    for command in ("sh -c '/usr/sbin/ldconfig && look'", "look"):
        [container] = twins.compare(f"enroot start --root --rw cuda {command}").hooked.tasks
        assert container.libcuda == NEWER
