"""Launchers inside a container, at a site with MpiDefault=pmix. Each line is run as a twin."""

import pytest

FULL = "HPC_HOOK_RENDEZVOUS=full"
MPICH_PROGRAM = "/srv/allreduce"
SECONDS = 300


@pytest.fixture(scope="module")
def site(node, real):
    node.start_slurm(extra_conf="MpiDefault=pmix")
    node.import_image("podman", user=True)
    node.must(
        f"mkdir -p /srv && {real.bin}/mpicc -o {MPICH_PROGRAM} /src/tests/lab/programs/allreduce.c"
    )
    node.must("hpc-hook install podman")
    return node


def passes(site, line):
    """How many ranks passed without the hook, and how many with it."""
    runs = ({"HPC_HOOK": hook} for hook in ("off", "on"))
    return [site.must(line, user=True, env=env, timeout=SECONDS).count("PASS") for env in runs]


@pytest.fixture
def mpich(real):
    return f"{real.podman} -v {MPICH_PROGRAM}:{MPICH_PROGRAM}"


@pytest.mark.parametrize(
    ("tasks", "flags"),
    [
        (1, "--network=host"),
        (2, ""),
        (2, "--network=host"),
        (2, "--network=host --userns=keep-id"),
    ],
)
def test_mpichs_mpiexec_starts_its_own_ranks(site, real, mpich, tasks, flags):
    line = f"srun -n{tasks} {mpich} {flags} lab {real.bin}/mpiexec -n 2 {MPICH_PROGRAM} 2"
    assert passes(site, line) == [2 * tasks] * 2


def test_one_task_runs_mpich_programs_in_turn(site, mpich):
    line = f"srun -n1 {mpich} --network=host lab sh -c '{MPICH_PROGRAM} 1 && {MPICH_PROGRAM} 1'"
    assert passes(site, line) == [2, 2]


def test_a_farm_of_mpich_programs_needs_mpi_none_as_with_no_container(site, mpich):
    for start in ("", f"{mpich} lab"):
        result = site.run(f"srun -n2 {start} {MPICH_PROGRAM} 1", user=True)
        assert result.returncode not in (0, 124)
        assert "unsupported PMI version PMIx" in result.stdout
    assert passes(site, f"srun --mpi=none -n2 {mpich} lab {MPICH_PROGRAM} 1") == [2, 2]


def test_lightning_starts_its_own_workers(site, real):
    line = (
        f"{FULL} srun -n1 {real.podman} --network=host lab {real.python} {real.programs}/train.py"
    )
    assert passes(site, line) == [2, 2]


def test_torchrun_starts_its_own_workers(site, real):
    torchrun = f"{real.bin}/torchrun --nproc-per-node=2 {real.programs}/allreduce.py"
    assert passes(site, f"{FULL} srun -n1 {real.podman} --network=host lab {torchrun}") == [2, 2]


def test_the_tasks_of_a_step_meet_as_pytorchs_ranks(site, real):
    program = f"{real.python} {real.programs}/allreduce.py"
    line = f"{FULL} srun -n2 {real.podman} --network=host lab {program}"
    assert site.must(line, user=True, timeout=SECONDS).count("PASS size=2") == 2
