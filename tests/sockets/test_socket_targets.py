"""Whatever is at a socket's mount point, the start works and the host's socket stays whole."""

import json

import pytest

import builders as b
from lab import FABRICMANAGER, IMAGE, MPS, PERSISTENCED

FOLDER = "/run/nvidia-persistenced"
PREPARE = "rm -rf /tmp/b /tmp/stale /tmp/outside && mkdir /tmp/stale /tmp/outside"
STALE = "import socket; socket.socket(socket.AF_UNIX).bind('/tmp/stale/socket')"
IN_IMAGE = f"mkdir -p /tmp/b/rootfs{FOLDER} && cd /tmp/b/rootfs{FOLDER} &&"
EXISTS, BLOCKED = "persistenced-socket-exists", "socket-mountpoint-blocked"
NO_POINT = "persistenced-socket-no-mountpoint"
CASES = {
    "absent": ("true", [], None),
    "file": (f"{IN_IMAGE} touch socket", [], None),
    "same": ("true", [b.bind(FOLDER, FOLDER, "rbind")], EXISTS),
    "bound itself": ("true", [b.bind(PERSISTENCED, PERSISTENCED, "bind")], EXISTS),
    "through /var/run": ("true", [b.bind(FOLDER, f"/var{FOLDER}", "rbind")], EXISTS),
    "read-only": ("true", [b.bind(FOLDER, FOLDER, "rbind", "ro")], EXISTS),
    "shared": ("true", [b.bind(FOLDER, FOLDER, "rbind", "rshared")], EXISTS),
    "stale": (
        f'/opt/hpc-hook/bin/python -c "{STALE}"',
        [b.bind("/tmp/stale", FOLDER, "bind")],
        EXISTS,
    ),
    "folder": (f"{IN_IMAGE} mkdir socket", [], BLOCKED),
    "fifo": (f"{IN_IMAGE} mkfifo socket", [], BLOCKED),
    "link": (f"{IN_IMAGE} ln -s ../../../../outside/socket socket", [], BLOCKED),
    "folder is a link": (f"ln -s /tmp/outside /tmp/b/rootfs{FOLDER}", [], None),
    "absent, read-only": ("true", [b.bind("/tmp/stale", FOLDER, "bind", "ro")], NO_POINT),
}


def start(node, prepare, mounts, command=f"ask-socket {PERSISTENCED}", prefix=""):
    def edit(spec):
        spec["mounts"] += mounts
        if any("rshared" in mount["options"] for mount in mounts):
            spec["linux"]["rootfsPropagation"] = "rshared"

    node.must(PREPARE)
    node.write_bundle("/tmp/b", ["sh", "-c", command], ["NVIDIA_VISIBLE_DEVICES=all"], edit=edit)
    node.must(prepare)
    output = node.run(f"{prefix} hpc-hook-runtime run -b /tmp/b c").stdout
    report = json.loads(node.must("hpc-hook report --json"))["reports"][-1]
    assert node.must("ls -A /tmp/outside") == ""
    return output, [(f["id"], f["repaired"]) for f in report["findings"] if "socket" in f["id"]]


@pytest.mark.usefixtures("no_openat2")
@pytest.mark.parametrize(("version", "prefix"), [("1.10.0", ""), ("1.17.8", "no-openat2")])
@pytest.mark.parametrize("case", CASES)
def test_the_socket_answers(gpu_node, case, version, prefix):
    prepare, mounts, cause = CASES[case]
    gpu_node.mock_nvidia(version)
    output, findings = start(gpu_node, prepare, mounts, prefix=prefix)
    assert output == "persistenced\n"
    assert findings == ([(cause, True)] if cause else [])


def test_where_no_mount_point_can_be_made_a_new_tool_skips_the_socket(gpu_node):
    gpu_node.mock_nvidia("1.17.8")
    output, findings = start(
        gpu_node, "true", [b.bind("/tmp/stale", "/run", "bind", "ro")], "echo ok"
    )
    assert (output, findings) == ("ok\n", [(NO_POINT, True)])
    assert "--no-persistenced" in gpu_node.cli_calls()[0]


def test_a_socket_on_a_read_only_mount_is_bound_for_a_user_namespace(gpu_node):
    gpu_node.mock_gpus(1)
    gpu_node.mock_nvidia("1.17.8")
    gpu_node.write_bundle(
        "/tmp/u", ["ask-socket", PERSISTENCED], ["NVIDIA_VISIBLE_DEVICES=0"], True
    )
    as_user = "setpriv --reuid=job --regid=job --init-groups env XDG_RUNTIME_DIR=/run/user/4321"
    line = f"mount --bind -o ro {FOLDER} {FOLDER} && {as_user} hpc-hook-runtime run -b /tmp/u c"
    failed = gpu_node.run(f"HPC_HOOK_SOCKETS=off unshare -m sh -c '{line}'")
    assert "[persistenced-socket-mount-denied]" in failed.stdout
    assert gpu_node.must(f"unshare -m sh -c '{line}'") == "persistenced\n"


def test_at_warn_the_fault_is_named_and_left(gpu_node):
    output, findings = start(gpu_node, *CASES["same"][:2], prefix="HPC_HOOK_SOCKETS=warn")
    assert "no such device or address" in output
    assert findings[0] == (EXISTS, False)


def test_fabric_manager_and_mps_are_served_too(gpu_node):
    gpu_node.mock_nvidia("1.10.0", fabricmanager=True, mps=True)
    mounts = [b.bind(path, path, "rbind") for path in (FABRICMANAGER.rpartition("/")[0], MPS)]
    command = f"ask-socket {FABRICMANAGER}; ask-socket {MPS}/control"
    try:
        assert start(gpu_node, "true", mounts, command)[0] == "fabricmanager\nmps\n"
        blocked = start(gpu_node, f"touch /tmp/b/rootfs{MPS}", [])[1]
        assert blocked[0] == (BLOCKED, False)
        assert gpu_node.must(f"{IMAGE}/usr/bin/ask-socket {MPS}/control") == "mps\n"
    finally:
        gpu_node.must(f"rm -r {MPS} {FABRICMANAGER}")
