"""Real Slurm on a node that two jobs share: the other job has GPU 0, and never loses it."""

import re

import pytest

import lab
from lab import needs

CUDA = "NVIDIA_VISIBLE_DEVICES=all"
PODMAN = "podman run --rm --pull=never --network=none"
PYXIS = f"srun --container-image={lab.PYXIS_IMAGE}"
LOOK = (
    "sh -c 'o=; for i in 0 1 2 3; do (true </dev/nvidia$i) 2>/dev/null && o=$o$i; done;"
    " echo cuda=$CUDA_VISIBLE_DEVICES open=$o.'"
)

# The image's shell is static, so the preload library has its say only in this program.
PRINTENV = "--container-mounts=/usr/bin/printenv:/printenv"
PROGRAM_LOOKS = LOOK.replace("$CUDA_VISIBLE_DEVICES", "$(/printenv CUDA_VISIBLE_DEVICES)")

pytestmark = needs.pyxis


@pytest.fixture(scope="module")
def shared(node):
    node.mock_nvidia("1.17.8")
    node.start_slurm(
        gpus=4, extra_conf="SelectTypeParameters=CR_CPU\nLaunchParameters=use_interactive_step"
    )
    node.mock_driver("550.54.15", 4)
    for engine in ("podman", "enroot"):
        node.import_image(engine, user=True)
    node.import_image("pyxis")
    node.must("hpc-hook install podman enroot")
    node.daemons["other"] = node.spawn("srun --gres=gpu:1 sleep 1000", user=True)
    node.wait_for("squeue -h -t R | grep -q .")
    return node


def seen(node, line):
    """For each task, its CUDA_VISIBLE_DEVICES and the GPUs that open."""
    node.wait_for("[ $(squeue -h | wc -l) = 1 ]")
    return sorted(re.findall(r"cuda=(\S*) open=(\d*)", node.must(line, user=True)))


@pytest.mark.parametrize("more", ["", "ENROOT_RESTRICT_DEV=y"])
def test_pyxis_shows_one_gpu_for_one(shared, more):
    assert seen(shared, f"{CUDA} {more} {PYXIS} --gres=gpu:1 {LOOK}") == [("0", "1")]


@pytest.mark.parametrize("flags", ["--gpus-per-task=1", "--gpus=2 --gpu-bind=single:1"])
def test_each_bound_pyxis_task_keeps_its_own_gpu(shared, flags):
    assert seen(shared, f"{CUDA} {PYXIS} -n2 {flags} {PRINTENV} {PROGRAM_LOOKS}") == [
        ("0", "12"),
        ("1", "12"),
    ]


def test_a_variable_that_container_env_keeps_is_renumbered_too(shared):
    flags = f"--container-env=CUDA_VISIBLE_DEVICES --gres=gpu:2 {PRINTENV}"
    line = f"{CUDA} {PYXIS} {flags} {PROGRAM_LOOKS}"
    assert seen(shared, line) == [("0,1", "12")]


def test_each_bound_podman_task_gets_its_own_gpu_alone(shared):
    line = f"srun -n2 --gpus-per-task=1 {PODMAN} -e {CUDA} -e CUDA_VISIBLE_DEVICES lab {LOOK}"
    assert seen(shared, line) == [("0", "1"), ("0", "2")]


def test_a_step_that_joins_a_named_container_has_its_gpu(shared):
    named = f"{CUDA} {PYXIS} --container-name=kept --exact -n1 --gres=gpu:1"
    script = (
        f"{named} --container-mounts=/var/tmp:/mnt sh -c ': > /mnt/up; sleep 60' &\n"
        f"until [ -e /var/tmp/up ]; do sleep 0.1; done\n{named} {LOOK}\nkill $!\n"
    )
    shared.write("/srv/join.sh", script)
    assert seen(shared, "salloc -n2 --gres=gpu:2 sh /srv/join.sh") == [("1", "12")]


def test_a_batch_job_ignores_the_step_that_submitted_it(shared):
    shared.write("/srv/job.sh", f"#!/bin/sh\nenroot start -e {CUDA} lab {LOOK}\n")
    submit = "srun --mpi=pmix --gres=gpu:1 sbatch -Q -o /tmp/out --gres=gpu:3 /srv/job.sh"
    shared.must(f"cd /tmp; {submit}", user=True)
    shared.wait_for("grep -q open= /tmp/out")
    assert seen(shared, "cat /tmp/out") == [("", "123")]
    assert "pmix" not in shared.read("/tmp/out")


def test_sallocs_interactive_step_is_narrowed(shared):
    shared.write("/srv/typed", f"enroot start -e {CUDA} lab {LOOK}\nexit\n")
    line = "SHELL=/bin/sh script -qec 'salloc --gres=gpu:1' /dev/null < /srv/typed"
    assert ("", "1") in seen(shared, line)


@pytest.mark.parametrize(
    "flags",
    [
        f"-e {CUDA}",
        "-e NVIDIA_VISIBLE_DEVICES=0",
        "--device /dev/nvidia0",
        "--privileged",
        "-v /dev:/dev",
        "",
    ],
)
def test_no_way_of_asking_podman_gives_another_jobs_gpu(shared, flags):
    assert seen(shared, f"srun --gres=gpu:1 {PODMAN} {flags} lab {LOOK}") == [("", "1")]


@pytest.mark.parametrize("start", [f"srun {PODMAN} -e {CUDA} lab", f"{CUDA} {PYXIS}"])
def test_a_job_without_gpus_gets_none_and_starts(shared, start):
    assert seen(shared, f"{start} {LOOK}") == [("", "")]


def test_a_step_gets_the_driver_unasked_and_starts_if_that_fails(shared):
    shared.cli_calls()
    assert seen(shared, f"{PYXIS} --gres=gpu:1 {LOOK}") == [("0", "1")]
    (call,) = shared.cli_calls()
    assert {"--compute", "--utility"} <= set(call)
    shared.set_cli_fault(
        "nvidia-container-cli: initialization error: nvml error: driver not loaded"
    )
    try:
        for start in (f"{PYXIS} --gres=gpu:1", f"srun --gres=gpu:1 {PODMAN} lab"):
            output = shared.must(f"{start} echo ran", user=True)
            assert output.endswith("ran\n")
        assert "hpc-hook: warning" in output
        assert shared.run(f"{CUDA} {PYXIS} --gres=gpu:1 true", user=True).returncode
    finally:
        shared.set_cli_fault()
