import pytest

import builders as b
from hpc_hook.edits import UNLIMITED
from hpc_hook.host import Host

MIB, GIB = 1 << 20, 1 << 30
ON = {"HPC_HOOK": "on"}
TWO_NODES = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "2"}
RDMA = {"limits.rdma_nodes": ["/dev/infiniband/uverbs0"]}
LOW = {"limits.memlock": {"soft": 8 * MIB, "hard": 8 * MIB, "highest": 8 * MIB}}
RAISABLE = {"limits.memlock": {"soft": MIB, "hard": 8 * MIB, "highest": UNLIMITED}}


def plan(container, facts=None, **options):
    host = Host({"limits.memory": 512 * GIB, **(facts or {})})
    return b.plan_of(container, host, only=["limits"], limits=options)


def with_shm(size="size=65536k"):
    shm = {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["nodev", size]}
    return b.spec(mounts=[shm])


def options_of(result):
    return result.edited.mount_at("/dev/shm").options


@pytest.mark.parametrize(
    ("limit", "launcher", "size"),
    [
        (-1, {}, 256 * GIB),
        (GIB, {}, 512 * MIB),
        (100 * MIB, {}, None),
        (0, {"SLURM_MEM_PER_NODE": "4096"}, 2 * GIB),
        (0, {"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "6"}, 3 * GIB),
        (0, {"SLURM_MEM_PER_NODE": "0"}, 256 * GIB),
    ],
)
def test_shm_grows_to_half_of_the_tightest_memory_limit(limit, launcher, size):
    spec = with_shm()
    spec["linux"]["resources"] = {"memory": {"limit": limit}}
    result = plan(b.container(spec, {**ON, **launcher}))
    assert options_of(result) == ["nodev", f"size={size or '65536k'}"]


@pytest.mark.parametrize("size", ["size=1m", "size=100m", "mode=1777"])
def test_any_other_size_stays(size):
    result = plan(b.container(with_shm(size), ON))
    assert (result.edits, result.findings) == ([], [])


def test_a_users_own_volume_stays_even_at_64_mib():
    container = b.container(b.spec(mounts=[b.bind("/srv/shm", "/dev/shm")]), ON)
    assert plan(container, {"limits.filesystem_size": {"/srv/shm": 64 * MIB}}).edits == []


def memlock_of(result):
    return [(r["soft"], r["hard"]) for r in result.edited.spec["process"].get("rlimits", ())]


def test_memlock_goes_as_high_as_the_runtime_can_take_it():
    assert memlock_of(plan(b.container(b.spec(), ON), RAISABLE)) == [(UNLIMITED, UNLIMITED)]
    assert memlock_of(plan(b.container(b.spec(), ON), LOW)) == []
    nested = b.spec(linux={"namespaces": [{"type": "user"}]})
    assert memlock_of(plan(b.container(nested, ON), RAISABLE)) == [(8 * MIB, 8 * MIB)]


def test_a_chosen_memlock_stays():
    spec = b.spec()
    spec["process"]["rlimits"] = [{"type": "RLIMIT_MEMLOCK", "soft": 5, "hard": 6}]
    assert memlock_of(plan(b.container(spec, ON), RAISABLE)) == [(5, 6)]


def test_missing_rdma_devices_matter_only_with_rdma_and_several_nodes():
    assert b.ids(plan(b.container(b.spec(), TWO_NODES), RDMA)) == ["rdma-devices-missing"]
    assert b.ids(plan(b.container(b.spec("NNODES=2:4"), ON), RDMA)) == ["rdma-devices-missing"]
    assert b.ids(plan(b.container(b.spec(), TWO_NODES))) == []
    assert b.ids(plan(b.container(b.spec(), ON), RDMA)) == []
    unused = plan(b.container(b.spec("NCCL_IB_DISABLE=1"), TWO_NODES), RDMA)
    assert [finding.severity for finding in unused.findings] == ["info"]


def test_each_way_to_pass_the_devices_counts():
    restricted = {**TWO_NODES, "ENROOT_RESTRICT_DEV": "y"}
    having = [
        b.container(b.spec(linux={"devices": [{"path": "/dev/infiniband/uverbs0"}]}), TWO_NODES),
        b.container(b.spec(mounts=[b.bind("/dev/infiniband", "/dev/infiniband")]), TWO_NODES),
        b.enroot_container(launcher=TWO_NODES),
        b.enroot_container({"MELLANOX_VISIBLE_DEVICES": "all"}, restricted),
    ]
    assert [b.ids(plan(container, RDMA)) for container in having] == [[]] * 4
    assert b.ids(plan(b.enroot_container(launcher=restricted), RDMA)) == ["rdma-devices-missing"]


def test_low_memlock_is_named_for_rdma_unless_a_capability_lifts_it():
    spec = b.spec(mounts=[b.bind("/dev", "/dev")])
    assert b.ids(plan(b.container(spec, TWO_NODES), RDMA | LOW)) == ["memlock-too-low"]
    assert b.ids(plan(b.container(spec, TWO_NODES), RDMA | RAISABLE)) == []
    spec["process"]["capabilities"]["effective"] = ["CAP_IPC_LOCK"]
    assert b.ids(plan(b.container(spec, TWO_NODES), RDMA | LOW)) == []
    rootless = b.container(spec, TWO_NODES, b.ROOTLESS)
    assert b.ids(plan(rootless, RDMA | LOW)) == ["memlock-too-low"]
