"""Real Docker with its default seccomp profile."""

import json

import pytest

RUN = "docker run --pull=never --network=none --runtime=hpc-hook"
STRICT = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {"names": ["ptrace", "process_vm_readv", "pidfd_getfd"], "action": "SCMP_ACT_ERRNO"}
    ],
}


@pytest.fixture(scope="module")
def docker(node):
    node.mock_nvidia("1.17.8")
    node.must("hpc-hook install docker")
    node.start_docker()
    node.import_image("docker")
    return node


@pytest.mark.parametrize("user", ["0", "1000"])
def test_siblings_pass_in_a_gpu_container_with_no_capability_added(docker, user):
    capabilities = f"--rm --user {user} lab grep ^Cap /proc/self/status"
    assert docker.must(f"{RUN} --rm --gpus all --user {user} lab siblings") == "PASS\n"
    without_hook = docker.must(
        f"docker run --pull=never --network=none --runtime=runc {capabilities}"
    )
    assert docker.must(f"{RUN} --gpus all {capabilities}") == without_hook


def test_siblings_pass_through_docker_exec(docker):
    docker.must(f"{RUN} -d --name kept --gpus all lab sleep infinity")
    assert docker.must("docker exec kept siblings") == "PASS\n"
    assert docker.must("docker exec --user 1000 kept siblings") == "PASS\n"
    docker.must("docker rm -f kept")


@pytest.mark.parametrize("flags", ["", "--gpus all -e HPC_HOOK_PTRACE=off"])
def test_a_container_that_asks_for_nothing_or_declines_is_still_refused(docker, flags):
    assert "Operation not permitted" in docker.run(f"{RUN} --rm {flags} lab siblings").stdout


def test_a_call_that_a_profile_denies_by_name_stays_denied(docker):
    denial = {"names": ["pidfd_getfd"], "action": "SCMP_ACT_ERRNO"}
    docker.write("/tmp/named.json", json.dumps({**STRICT, "syscalls": [denial]}))
    start = f"{RUN} --rm --gpus all --security-opt seccomp=/tmp/named.json lab siblings"
    assert "pidfd_getfd: Operation not permitted" in docker.run(start).stdout


def test_a_stricter_profile_stays(docker):
    docker.write("/tmp/strict.json", json.dumps(STRICT))
    start = f"{RUN} --rm --gpus all --security-opt seccomp=/tmp/strict.json lab siblings"
    assert "Operation not permitted" in docker.run(start).stdout
    assert any("seccomp-profile-strict" in line for line in docker.syslog())
