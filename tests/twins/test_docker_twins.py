"""Docker with `--gpus` and the like, on the stock runtime and on the wrapper."""

import json

import pytest

from lab import needs, toolkit
from lab.driver import ALLOW_GPUS, CUDA_ENV, NEWER, VERSION, uuid
from lab.twins import Twins, gpu_stack

pytestmark = [needs.root, needs.program("dockerd")]

ALL = [0, 1, 2, 3]
RUN = f"docker run --rm --pull=never --network=none {ALLOW_GPUS}"


def set_up(node):
    gpu_stack(node)
    node.write(
        "/etc/docker/daemon.json", json.dumps({"runtimes": {"nvidia": {"path": toolkit.RUNTIME}}})
    )
    node.must("mknod -m 666 /dev/gdrdrv c 1 3")
    node.start_docker()
    node.import_gpu_image("docker", "plain")
    node.import_gpu_image("docker", "cuda", env=CUDA_ENV, compat=True)


@pytest.fixture(scope="module")
def twins():
    with Twins(set_up, "docker") as twins:
        twins.stock.write("/srv/runtime", "nvidia")
        twins.hooked.write("/srv/runtime", "hpc-hook")
        yield twins


def start(twins, rest):
    [container] = twins.compare(f"{RUN} {rest}", user=False).hooked.tasks
    return container


@pytest.mark.parametrize(
    ("asked", "gpus", "libcuda"),
    [
        ("--gpus all cuda", ALL, NEWER),
        ("--gpus all plain", ALL, VERSION),
        ("--gpus 2 plain", [0, 1], VERSION),
        ("--gpus device=3 cuda", [3], NEWER),
        (f"--gpus '\"device=2,{uuid(1)}\"' plain", [1, 2], VERSION),
        ('--gpus \'"device=0","capabilities=compute,utility,video"\' plain', [0], VERSION),
        ("--gpus device=1 --user 1000 --read-only cuda", [1], NEWER),
        ("--gpus device=1 --ipc=host --pid=host --hostname worker plain", [1], VERSION),
    ],
)
def test_the_gpus_flag(twins, asked, gpus, libcuda):
    container = start(twins, f"{asked} look nvidia-smi")
    assert (container.listed, container.libcuda) == (gpus, libcuda)


def test_a_container_that_asks_for_nothing_gets_nothing(twins):
    container = start(twins, "plain look")
    assert (container.gpus, container.libcuda) == ([], None)


def test_device_files_passed_by_hand_stay_the_only_ones(twins):
    assert start(twins, "--device /dev/nvidia2 --device /dev/nvidiactl cuda look").gpus == [2]


@needs.real_nvidia
def test_nvidias_runtime_stays_registered_and_unchanged(twins):
    asked = "--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=2"
    assert start(twins, f"{asked} cuda look nvidia-smi").listed == [2]


@needs.real_nvidia
@pytest.mark.parametrize(
    "rest",
    [
        "-e NVIDIA_VISIBLE_DEVICES=1 -e NVIDIA_GDRCOPY=enabled plain look",
        "-e NVIDIA_VISIBLE_DEVICES=0,3 -e NVIDIA_DRIVER_CAPABILITIES=utility plain look",
        "-e 'NVIDIA_REQUIRE_CUDA=cuda>=99.0' cuda look",
        "cuda sh -c '/usr/sbin/ldconfig && look'",
    ],
)
def test_in_place_of_nvidias_runtime_a_job_has_the_same_devices_and_libraries(twins, rest):
    """The mounts differ, as the runtime makes its own and the wrapper has the tool make them."""
    pair = twins.run(f"{RUN} --runtime $(cat /srv/runtime) {rest}", user=False)
    [stock], [hooked] = pair.stock.tasks, pair.hooked.tasks
    assert stock.gpus and stock.libcuda, pair
    for aspect in ("device", "library"):
        assert hooked.of(aspect) == stock.of(aspect), pair
