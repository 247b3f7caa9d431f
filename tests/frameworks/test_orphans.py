"""`reap` spares a framework's workers while their parent lives, and ends them once it is killed."""

import json

import pytest

HOLDERS = "find /proc/[0-9]*/fd -lname /dev/nvidia0 2>/dev/null | cut -d/ -f3"
KINDS = ["torchrun", "joblib", "spawn", "forkserver", "titled-spawn", "titled-fork"]


@pytest.fixture(scope="module")
def gpu_node(node):
    node.mock_gpus(1)
    return node


def holders(node):
    return set(node.run(HOLDERS).stdout.split())


@pytest.mark.parametrize("kind", KINDS)
def test_workers_are_ended_only_after_their_parent(gpu_node, real, kind):
    node, folder, script = gpu_node, f"/tmp/{kind}", f"{real.programs}/workers.py"
    command = f"{real.python} {script} {kind} {folder}"
    if kind == "torchrun":
        command = f"{real.bin}/torchrun --nproc-per-node=2 {script} rank {folder}"
    parent = node.spawn(f"mkdir {folder} && cd && exec {command} &> {folder}.log", user=True)
    node.wait_for(f"[ $(ls {folder} | wc -l) = 2 ] || ! cat {folder}.log", timeout=120)
    workers = set(node.must(f"ls {folder}").split())

    assert "leaked-gpu-workers" not in node.must("hpc-hook reap --kill")
    assert workers <= holders(node)

    node.must(f"kill -9 {parent.pid}")
    parent.wait(10)
    assert workers <= holders(node)
    findings = json.loads(node.run("hpc-hook reap --json").stdout)["findings"]
    assert "leaked-gpu-workers" in [finding["id"] for finding in findings]
    node.run("hpc-hook reap --kill")
    assert not workers & holders(node)
