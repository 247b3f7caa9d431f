"""podman beside NVIDIA's hook, beside its runtime and beside CDI, without Slurm."""

import pytest

from lab import PODMAN_CRUN, needs, toolkit
from lab.driver import ALLOW_GPUS, CUDA_ENV, NEWER, VERSION, uuid
from lab.twins import Twins, gpu_stack

pytestmark = needs.root

ALL = [0, 1, 2, 3]
RUN = "run --rm --pull=never --network=none"
ENGINES = {
    "rootless-runc": (f"podman {RUN}", True),
    "rootless-crun": (f"{PODMAN_CRUN} {RUN}", True),
    "rootful-runc": (f"podman {RUN} {ALLOW_GPUS}", False),
    "rootful-crun": (f"{PODMAN_CRUN} {RUN} {ALLOW_GPUS}", False),
}
SMI = "look nvidia-smi"


def real(*values):
    return pytest.param(*values, marks=needs.real_nvidia)


def set_up(node):
    gpu_stack(node)
    node.add_stock_podman_hook()
    node.must("mknod -m 666 /dev/gdrdrv c 1 3")
    for user in (True, False):
        node.import_gpu_image("podman", "plain", user)
        node.import_gpu_image("podman", "cuda", user, CUDA_ENV, compat=True)


@pytest.fixture(scope="module")
def twins():
    with Twins(set_up, "podman") as twins:
        yield twins


def start(twins, engine, rest):
    podman, user = ENGINES[engine]
    [container] = twins.compare(f"{podman} {rest}", user=user).hooked.tasks
    return container


@pytest.mark.parametrize("engine", ENGINES)
def test_a_cuda_image_has_every_gpu_and_its_own_newer_libcuda(twins, engine):
    container = start(twins, engine, f"cuda {SMI}")
    assert (container.listed, container.libcuda) == (ALL, NEWER)


@pytest.mark.parametrize("engine", ["rootless-runc", "rootful-crun"])
def test_a_container_that_asks_for_nothing_gets_nothing(twins, engine):
    container = start(twins, engine, "plain look")
    assert (container.gpus, container.libcuda) == ([], None)


@pytest.mark.parametrize(
    ("asked", "gpus", "libcuda"),
    [
        ("-e NVIDIA_VISIBLE_DEVICES=1", [1], VERSION),
        (f"-e NVIDIA_VISIBLE_DEVICES=3,{uuid(0)}", [0, 3], VERSION),
        ("-e NVIDIA_VISIBLE_DEVICES=0000:12:00.0", [2], VERSION),
        ("-e NVIDIA_VISIBLE_DEVICES=none", [], VERSION),
        ("-e NVIDIA_VISIBLE_DEVICES=void", [], None),
        ("-e NVIDIA_VISIBLE_DEVICES=2 -e NVIDIA_DRIVER_CAPABILITIES=utility", [2], None),
        ("-e NVIDIA_VISIBLE_DEVICES=2 -e NVIDIA_DRIVER_CAPABILITIES=all", [2], VERSION),
        real("-e CUDA_VERSION=11.0", ALL, VERSION),
        (
            "-e NVIDIA_VISIBLE_DEVICES=0 -e 'NVIDIA_REQUIRE_CUDA=cuda>=99.0'"
            " -e NVIDIA_DISABLE_REQUIRE=1",
            [0],
            VERSION,
        ),
    ],
)
def test_the_variables_mean_what_they_mean_to_nvidias_hook(twins, asked, gpus, libcuda):
    container = start(twins, "rootless-runc", f"{asked} plain look")
    assert (container.gpus, container.libcuda) == (gpus, libcuda)


@pytest.mark.parametrize(
    ("engine", "options"),
    [
        ("rootless-crun", "--user 1000:1000"),
        ("rootless-crun", "--ipc=host --pid=host"),
        ("rootless-runc", "--hostname worker --add-host head:10.77.0.2"),
        ("rootless-crun", "-v /run/nvidia-persistenced:/run/nvidia-persistenced"),
        ("rootful-runc", "--read-only"),
        ("rootful-runc", "--cap-drop=all --security-opt no-new-privileges"),
    ],
)
def test_the_engines_options_change_nothing_else(twins, engine, options):
    asked = "-e NVIDIA_VISIBLE_DEVICES=1"
    assert start(twins, engine, f"{options} {asked} cuda {SMI}").listed == [1]


@pytest.mark.parametrize("network", ["host", "private"])
def test_names_resolve_as_before(twins, network):
    line = f"podman run --rm --pull=never --network={network} {ALLOW_GPUS} cuda {SMI}"
    [container] = twins.compare(line, user=False).hooked.tasks
    assert container.listed == ALL and "/etc/hosts" in container.of("file")


@needs.real_nvidia
@pytest.mark.usefixtures("cdi_site")
class TestWithoutNvidiasHook:
    @pytest.mark.parametrize(
        ("engine", "asked", "gpus"),
        [
            ("rootless-runc", "--device nvidia.com/gpu=all cuda", ALL),
            ("rootless-crun", "--device nvidia.com/gpu=1 cuda", [1]),
            ("rootful-runc", f"--device nvidia.com/gpu={uuid(2)} plain", [2]),
            ("rootful-crun", "--device nvidia.com/gpu=0 --device nvidia.com/gpu=3 plain", [0, 3]),
        ],
    )
    def test_podmans_own_cdi(self, twins, engine, asked, gpus):
        assert start(twins, engine, f"{asked} {SMI}").listed == gpus

    @pytest.mark.parametrize(
        ("engine", "asked", "gpus"),
        [
            ("rootful-runc", "cuda", ALL),
            ("rootful-runc", "-e NVIDIA_VISIBLE_DEVICES=1 -e NVIDIA_GDRCOPY=enabled plain", [1]),
            ("rootful-runc", "-e NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=2 plain", [2]),
            ("rootful-runc", "-e 'NVIDIA_REQUIRE_CUDA=cuda>=99.0' cuda", ALL),
            ("rootless-runc", "-e NVIDIA_VISIBLE_DEVICES=3 cuda", [3]),
        ],
    )
    def test_nvidias_runtime(self, twins, engine, asked, gpus):
        assert start(twins, engine, f"--runtime {toolkit.RUNTIME} {asked} {SMI}").listed == gpus

    @pytest.mark.parametrize("mode", ["legacy", "cdi"])
    def test_nvidias_runtime_in_its_other_modes(self, twins, mode):
        choose = "nvidia-ctk config --in-place --set nvidia-container-runtime.mode"
        twins.must(f"{choose}={mode}")
        try:
            asked = f"--runtime {toolkit.RUNTIME} -e NVIDIA_VISIBLE_DEVICES=2"
            assert start(twins, "rootful-runc", f"{asked} cuda {SMI}").listed == [2]
        finally:
            twins.must(f"{choose}=auto")

    def test_device_files_passed_by_hand_stay_the_only_ones(self, twins):
        by_hand = "--device /dev/nvidia2 --device /dev/nvidiactl"
        assert start(twins, "rootless-runc", f"{by_hand} cuda look").gpus == [2]

    def test_a_cuda_image_starts_on_a_node_without_gpus(self, twins):
        twins.must("mkdir /dev/kept && mv /dev/nvidia* /proc/driver/nvidia /dev/kept")
        try:
            assert start(twins, "rootless-runc", "cuda look").gpus == []
        finally:
            twins.must("cd /dev/kept && mv nvidia /proc/driver && mv * /dev && rmdir /dev/kept")
