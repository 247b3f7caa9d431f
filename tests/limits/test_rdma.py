"""RDMA devices for a job's containers. Copies of /dev/zero stand in for the adapters."""

import pytest

import builders as b
from hpc_hook.host import Host
from lab import PODMAN_CRUN, needs

VERBS, MANAGER, SLINGSHOT = "/dev/infiniband/uverbs0", "/dev/infiniband/rdma_cm", "/dev/cxi0"
RANKS = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
STAND_INS = f"""
set -e
mkdir -p /dev/infiniband
for file in {VERBS} {MANAGER} {SLINGSHOT} /dev/infiniband/umad0; do mknod -m 666 $file c 1 5; done
mknod -m 600 /dev/infiniband/uverbs1 c 1 5
"""
LOOK = (
    "sh -c 'for f in /dev/cxi* /dev/infiniband/*; do head -c1 $f >/dev/null && echo $f; done;"
    " ls -d /sys/class; ulimit -l'"
)


def plan(of, launcher, caller=b.ROOTLESS, mode=0o666, keeps_groups=False, **facts):
    entry = {"kind": "char", "mode": mode, "uid": 65534, "gid": 65534, "major": 231, "minor": 0}
    known = {"limits.rdma_nodes": [VERBS], "paths.entry": {VERBS: entry, MANAGER: entry}}
    container = b.container(of, launcher, caller)
    container.engine.runs_crun = lambda: keeps_groups
    host = Host(known | {f"limits.{name}": value for name, value in facts.items()})
    return b.plan_of(container, host, only=["limits"])


@pytest.mark.parametrize(
    "launcher",
    [
        RANKS,
        {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "2"},
        {"PMIX_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"},
    ],
)
@pytest.mark.parametrize("caller", [b.ROOT, b.ROOTLESS])
def test_a_job_of_several_ranks_or_nodes_gets_the_devices(launcher, caller):
    assert plan(b.spec(), launcher, caller).edited.devices == [VERBS, MANAGER]


def test_one_task_gets_none():
    assert plan(b.spec(), {"SLURM_STEP_ID": "0"}).edited.devices == []


def test_root_grants_nothing_for_an_images_variables():
    asked = b.spec("NNODES=2", "HPC_HOOK=on")
    assert plan(asked, {}, b.ROOT).edited.devices == []
    assert plan(asked, {}).edited.devices == [VERBS, MANAGER]


def test_a_device_that_the_jobs_user_may_not_open_stays_out():
    job = {**RANKS, "SLURM_JOB_UID": "7", "SLURM_JOB_GID": "7"}
    assert plan(b.spec(), job, b.ROOT, mode=0o600).edited.devices == []
    assert plan(b.spec(), RANKS, device_access={VERBS: "denied"}).edited.devices == []


def test_a_groups_device_comes_only_with_the_group():
    access = {"mode": 0o660, "device_access": dict.fromkeys((VERBS, MANAGER), "group")}
    assert plan(b.spec(), RANKS, **access).edited.devices == []
    kept = plan(b.spec(), RANKS, keeps_groups=True, **access).edited
    assert (len(kept.devices), kept.annotations) == (2, {"run.oci.keep_original_groups": "1"})


def test_roce_is_kept_from_a_container_with_its_own_network():
    result = plan(b.spec(), RANKS, has_roce=True)
    assert (result.edited.devices, b.ids(result)) == ([], ["rdma-devices-missing"])


def test_the_users_own_choice_of_devices_stays():
    chosen = b.spec(mounts=[b.bind("/dev/infiniband/uverbs1", "/dev/infiniband/uverbs1")])
    assert plan(chosen, RANKS).edited.devices == []
    assert plan(b.spec("MELLANOX_VISIBLE_DEVICES=none"), RANKS).edited.devices == []


def test_a_spec_without_sysfs_gets_the_nodes():
    assert plan(b.spec(mounts=[]), RANKS).edited.host_path("/sys/class") == "/sys/class"


@pytest.fixture(scope="module")
def job(node):
    node.must(STAND_INS)
    node.start_slurm(nodes=2)
    node.import_image("podman", user=True)
    node.must("hpc-hook install podman")
    return lambda line: node.must(line, user=True, timeout=90)


def assert_has_devices(job, start):
    output = job(f"srun -N2 -n2 -o /home/job/rank.%t -e /home/job/said.%t {start} {LOOK}")
    limit = job("srun sh -c 'ulimit -Hl'").strip()
    wanted = [SLINGSHOT, MANAGER, VERBS, "/sys/class", limit]
    assert (output, job("cat ~/rank.*").split()) == ("", wanted * 2)
    assert job("cat ~/said.*").count("[rdma-provider-missing]") == 1


@needs.program("srun")
@pytest.mark.parametrize("podman", ["podman", PODMAN_CRUN])
def test_rootless_podman_can_open_what_the_user_can(job, podman):
    assert_has_devices(job, f"{podman} run --rm --pull=never --network=host lab")


@needs.program("srun")
@needs.enroot
def test_enroot_with_a_restricted_dev_can_too(node, job):
    node.import_image("enroot", user=True)
    node.must("hpc-hook install enroot")
    assert_has_devices(job, "env ENROOT_RESTRICT_DEV=y enroot start lab")
