"""The engines' defaults that the hook lifts, each as a difference that the report names."""

import pytest

from lab import PODMAN_CRUN, needs
from lab.twins import Twins, gpu_stack

pytestmark = [needs.root, needs.program("dockerd")]

GPU = "run --rm --pull=never --network=none --device /dev/kfd"
RANKS = "timeout 40 srun --mpi=pmix -N2 -n2 podman run --rm --pull=never --network=host"
CHOICE = """#include <stdlib.h>
__attribute__((constructor)) void choose(void) { setenv("OMPI_MCA_btl_tcp_if_include", "eth0", 1); }
"""


def set_up(node):
    gpu_stack(node)
    node.must("groupadd -g 4400 labrender && usermod -aG labrender job")
    node.must("mknod -m 660 /dev/kfd c 1 3 && chgrp labrender /dev/kfd")
    node.start_docker()
    node.import_gpu_image("docker", "plain")
    node.import_gpu_image("podman", "plain", user=True)


@pytest.fixture(scope="module")
def twins():
    with Twins(set_up, "docker podman") as twins:
        yield twins


def test_a_docker_user_gets_a_name_a_group_more_files_and_numa_calls(twins):
    line = f"docker {GPU} --user 1042:1042 --ulimit nofile=1024:4096 plain look"
    pair = twins.compare(line, user=False)
    [stock], [hooked] = pair.stock.tasks, pair.hooked.tasks
    assert ("/dev/kfd" in stock.of("device"), "/dev/kfd" in hooked.of("device")) == (False, True)
    assert (stock.env.get("USER"), hooked.env["USER"]) == (None, "1042")
    assert [task.of("limit")["RLIMIT_NOFILE"] for task in (stock, hooked)] == ["1024", "4096"]
    assert [task.of("call")["get_mempolicy"] for task in (stock, hooked)] == ["denied", "allowed"]


def test_chosen_values_make_no_difference(twins):
    chosen = "--group-add 4400 -e USER=ann --ulimit nofile=900 --shm-size=1g --cap-add SYS_NICE"
    pair = twins.compare(f"docker {GPU} --user 1042 {chosen} plain look", user=False)
    assert pair.stock.tasks[0].facts == pair.hooked.tasks[0].facts


def test_a_rootless_user_keeps_the_gpus_group_under_crun_and_is_warned_under_runc(twins):
    session = "USER=job HOME=~job XDG_RUNTIME_DIR=/run/user/4321"
    as_member = f"{session} setpriv --reuid job --regid job --init-groups"
    pair = twins.compare(f"cd /; {as_member} {PODMAN_CRUN} {GPU} plain look", user=False)
    opens = ["/dev/kfd" in start.tasks[0].of("device") for start in (pair.stock, pair.hooked)]
    assert opens == [False, True]
    pair = twins.compare(f"cd /; {as_member} podman {GPU} plain look", user=False)
    assert pair.hooked.said == ["device-group-missing"]


@pytest.fixture(scope="module")
def bridged(twins):
    node = twins.hooked
    node.start_slurm(nodes=2)
    node.import_image("podman", user=True)
    for host in ("n1", "n2"):
        node.must("ip link add docker0 up type bridge", host=host)
        node.must("ip address add 172.17.0.1/16 dev docker0", host=host)
    node.write("/srv/user/.openmpi/mca-params.conf", "# Ours.\r\n btl_tcp_if_include = eth0\n")
    node.write("/srv/choice.c", CHOICE)
    node.must("cd /srv && mpicc -o chooser choice.c /src/tests/lab/programs/allreduce.c")
    return twins


@needs.program("mpicc")
@pytest.mark.parametrize(
    "script",
    [
        "allreduce",
        "OMPI_MCA_btl_tcp_if_include=eth0 allreduce",
        "HOME=/srv/user allreduce",
        "/srv/chooser",
    ],
)
def test_open_mpi_stays_off_the_bridge_and_the_jobs_own_choice_still_works(bridged, script):
    start, reports = bridged.run_hooked(f"{RANKS} -v /srv:/srv lab sh -c '{script}'")
    assert start.output.count("PASS") == 2, start.output
    assert "mpi-dials-bridge" in {f["id"] for report in reports for f in report["findings"]}
