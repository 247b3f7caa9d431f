"""Real Docker through the wrapper, after a real `hpc-hook install`."""

import json

import pytest

from lab import PERSISTENCED

RUN = "docker run --rm --network=none --runtime hpc-hook"
JOB = f"-v /run/nvidia-persistenced:/run/nvidia-persistenced lab ask-socket {PERSISTENCED}"


@pytest.fixture(scope="module", autouse=True)
def installed(node):
    node.mock_nvidia("1.10.0")
    crun = {"wrapped-crun": {"path": "/usr/libexec/hpc-hook/hpc-hook-crun"}}
    node.write("/etc/docker/daemon.json", json.dumps({"runtimes": crun}))
    node.must("hpc-hook install docker")
    node.start_docker()
    node.import_image("docker")


@pytest.mark.parametrize("request_", ["--gpus all", "-e NVIDIA_VISIBLE_DEVICES=all"])
def test_the_container_starts_and_the_tool_is_called_once(gpu_node, request_):
    assert gpu_node.must(f"{RUN} {request_} {JOB}") == "persistenced\n"
    assert len(gpu_node.cli_calls()) == 1
    assert json.loads(gpu_node.must("hpc-hook report --json"))["reports"][-1]["image"] == "lab"


def test_without_the_wrapper_it_fails(gpu_node):
    result = gpu_node.run(f"docker run --rm --network=none --gpus all {JOB}")
    assert "socket: no such device or address" in result.stdout


def test_the_container_starts_under_crun_too(gpu_node):
    assert gpu_node.must(f"{RUN} --runtime wrapped-crun --gpus all {JOB}") == "persistenced\n"
    assert len(gpu_node.cli_calls()) == 1


@pytest.mark.parametrize("runtime", ["hpc-hook", "wrapped-crun"])
def test_a_delegate_failure_reaches_the_user(gpu_node, runtime):
    gpu_node.set_cli_fault("nvidia-container-cli: device error: 9: unknown device")
    result = gpu_node.run(f"{RUN} --runtime {runtime} --gpus all lab true")
    assert result.returncode
    assert "[unknown-gpu-device]" in result.stdout
    assert result.stdout.count("remedy:") == 1


def test_a_refusal_at_planning_reaches_the_user(gpu_node):
    result = gpu_node.run(f"{RUN} --gpus all -e NVIDIA_MIG_CONFIG_DEVICES=all lab true")
    assert "[gpu-request-invalid]" in result.stdout
    assert "unable to retrieve OCI runtime error" not in result.stdout


def test_a_broken_config_leaves_the_start_to_the_stock_hook(gpu_node):
    gpu_node.write("/etc/hpc-hook/config.yaml", "dry_run: perhaps\n")
    assert "hello\n" in gpu_node.must(f"{RUN} --gpus all lab echo hello", fallback=True)
    assert len(gpu_node.cli_calls()) == 1


def test_without_python_containers_start_and_exec_works(gpu_node):
    gpu_node.must("mv /opt/hpc-hook /opt/gone")
    try:
        gpu_node.must(f"{RUN} -d --name sleeper --gpus all lab sleep 60", fallback=True)
        assert "hello\n" in gpu_node.must("docker exec sleeper echo hello", fallback=True)
    finally:
        gpu_node.must("mv /opt/gone /opt/hpc-hook; docker rm -f sleeper", fallback=True)
    assert len(gpu_node.cli_calls()) == 1
