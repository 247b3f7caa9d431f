"""The roll-out page, followed word for word from the audit to going live and back."""

import json

from lab import PYXIS_IMAGE, needs

PODMAN = "srun -w n1 podman run --rm --pull=never --network=host"
PYXIS = f"srun --container-image={PYXIS_IMAGE}"
NO_DEVICE = f"HPC_HOOK_DEVICES=amd.com/gpu=0 {PODMAN} lab true"
CUDA = f"{PODMAN} -e NVIDIA_VISIBLE_DEVICES=all lab true"
HELPDESK = "setpriv --reuid=77 --regid=77 --groups=helpdesk"


@needs.pyxis
def test_the_page(fresh_node, page):
    node, rollout = fresh_node, page("rollout.md")
    node.mock_nvidia("1.19.1")
    node.start_slurm(nodes=2)
    node.import_image("podman", user=True)
    node.import_image("pyxis")
    node.must("groupadd helpdesk")

    def outcomes():
        reports = json.loads(node.must(f"{HELPDESK} hpc-hook report --json"))["reports"]
        return [r.get("forecast") or ("refused" if r["refused"] else "started") for r in reports]

    printed = rollout.follow(node, "1. Audit")
    assert printed.count("Docker's starts without `--runtime hpc-hook`") == 3
    for job in (f"{PYXIS} true", CUDA, NO_DEVICE):
        node.must(job, user=True)
    assert outcomes() == ["no-change", "would-gain-gpus", "would-refuse"]
    assert "outcome=audit forecast=would-refuse" in node.syslog()[-1]
    assert node.cli_calls() == []

    assert "(user)" in rollout.follow(node, "2. Read the forecast")

    printed = rollout.follow(node, "3. Go live on one node")
    assert "Audit mode is off" in printed
    assert printed.count("and the hook reported it") >= 2
    node.must(CUDA, user=True)
    assert node.run(NO_DEVICE, user=True).returncode
    assert outcomes()[-2:] == ["started", "refused"]
    assert len(node.cli_calls()) == 1

    assert "2 node(s) in 1 group(s)" in rollout.follow(node, "4. Go live everywhere")
    assert node.must("hpc-hook install").startswith("hpc-hook was already installed")

    before = outcomes()
    rollout.follow(node, "Roll back")
    node.must(NO_DEVICE, user=True)
    assert outcomes() == before
