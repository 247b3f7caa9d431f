"""/dev/shm and memlock in real containers."""

import pytest

from lab import IMAGE, PODMAN_CRUN, needs

GPU = "--network=none -v /dev/nvidia0:/dev/nvidia0"
WRITE = "dd if=/dev/zero of=/dev/shm/big bs=1M count=200"
SIZE = "sh -c 'df -m /dev/shm | tail -n1'"
LOWERED = "ulimit -Sl 64;"


@pytest.fixture(scope="module", autouse=True)
def installed(node):
    node.mock_gpus(1)
    node.import_image("podman", user=True)
    node.must("hpc-hook install podman")


def mib(line):
    return int(line.split()[1])


@pytest.mark.parametrize("run", ["podman run", f"{PODMAN_CRUN} run --userns=keep-id"])
def test_a_rootless_gpu_container_writes_200_mb(node, run):
    assert "200+0 records out" in node.must(f"{run} --rm {GPU} lab {WRITE}", user=True)


@pytest.mark.parametrize("flags", [f"{GPU} --shm-size=100m", "--network=none"])
def test_a_chosen_size_and_a_plain_container_stay(node, flags):
    result = node.run(f"podman run --rm {flags} lab {WRITE}", user=True)
    assert "No space left on device" in result.stdout


def test_exec_and_a_joining_container_share_the_grown_shm(node):
    node.must(f"podman run -d --name first {GPU} lab sleep 600", user=True)
    node.must(f"podman exec first {WRITE}", user=True)
    join = f"podman run --rm --ipc=container:first {GPU} lab"
    assert node.must(f"{join} stat -c %s /dev/shm/big", user=True) == f"{200 << 20}\n"
    mount = node.must("podman exec first grep /dev/shm /proc/mounts", user=True)
    assert "nosuid,nodev,noexec" in mount
    node.must("podman rm -f -t0 first", user=True)


def test_a_pods_default_shm_grows_for_all_its_members(node):
    env = {"HPC_HOOK": "on"}
    node.write("/opt/infra/pause", "#!/bin/sh\nexec sleep 600\n", 0o755)
    node.must(f"tar -c -C {IMAGE} . -C /opt/infra pause | podman import - infra", user=True)
    infra = "--infra-image=localhost/infra --infra-command=/pause"
    node.must(f"podman pod create --name pod --network=none {infra}", user=True, env=env)
    output = node.must(f"podman run --rm --pod pod lab {SIZE}", user=True, env=env)
    assert mib(output) > 200
    assert mib(node.must(f"podman run --rm --pod pod lab {SIZE}", user=True)) == mib(output)
    node.must("podman pod rm -f -t0 pod", user=True)


def test_dockers_default_grows_and_its_start_survives_any_memlock(node):
    node.must("hpc-hook install docker")
    node.start_docker()
    node.import_image("docker")
    run = f"docker run --rm --runtime=hpc-hook {GPU}"
    assert mib(node.must(f"{run} lab {SIZE}")) > 200
    assert mib(node.must(f"{run} --ipc=shareable lab {SIZE}")) > 200
    assert mib(node.must(f"{run} --shm-size=100m lab {SIZE}")) == 100


def test_memlock_rises_to_what_the_caller_could_set(node):
    hard = node.must("ulimit -Hl", user=True)
    show = "lab sh -c 'ulimit -l'"
    assert node.must(f"{LOWERED} podman run --rm {GPU} {show}", user=True) == hard
    chosen = f"podman run --rm --ulimit memlock=4096:4096 {GPU} {show}"
    assert node.must(chosen, user=True) == "4\n"


def test_root_starts_whether_or_not_it_may_raise_the_hard_limit(node):
    node.write_bundle("/opt/bundle", ["sh", "-c", "ulimit -l"], ["HPC_HOOK=on"])
    run = "hpc-hook-runtime run -b /opt/bundle c"
    assert node.must(f"{LOWERED} {run}") == node.must("ulimit -l unlimited 2>&-; ulimit -Hl")
    without = f"ulimit -l 128; {LOWERED} setpriv --bounding-set=-sys_resource {run}"
    assert node.must(without) == "128\n"


@needs.enroot
def test_memlock_rises_under_enroot(node):
    node.import_image("enroot", user=True)
    node.must("hpc-hook install enroot")
    line = f"{LOWERED} enroot start lab sh -c 'ulimit -l'"
    assert node.must(line, user=True, env={"HPC_HOOK": "on"}) == node.must("ulimit -Hl", user=True)
