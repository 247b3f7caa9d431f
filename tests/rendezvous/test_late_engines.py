"""What an engine fills in after all hooks is neither judged nor covered."""

import json

import pytest

TWO_NODES = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "2"}
RUN = "podman run --rm --pull=never --name box --add-host=master:10.77.0.2 -e MASTER_ADDR=master"


@pytest.fixture(scope="module")
def site(node):
    node.import_image("podman", user=True)
    node.import_image("podman")
    node.must("hpc-hook install podman")
    return node


def findings(node, user=False):
    report = json.loads(node.must("hpc-hook report --json", user=user))["reports"][-1]
    return {f["id"]: f for f in report["findings"] if f["rule"] != "limits"}


@pytest.mark.parametrize(
    ("user", "network"), [(True, ""), (True, "--network=none"), (False, "--network=bridge")]
)
def test_podmans_hosts_file_arrives_whole(site, user, network):
    line = f"{RUN} --hostname box {network} lab cat /etc/hosts 2> /dev/null"
    names = site.must(line, user=user, env=TWO_NODES).split()
    assert {"master", "box", "localhost", "n2"} <= set(names)
    assert "hostname-unresolvable" not in findings(site, user)


def start_bundle(node, mounted):
    def edit(spec):
        spec["hostname"] = "box"
        for path in mounted:
            bind = {"type": "bind", "options": ["bind"]}
            spec["mounts"].append({"destination": path, "source": "/opt/empty", **bind})

    node.write("/opt/empty", "")
    node.write_bundle("/opt/bundle", ["cat", "/etc/hosts"], ["MASTER_ADDR=10.77.0.2"], edit=edit)
    node.write("/opt/bundle/rootfs/etc/hosts", "")
    return node.must("hpc-hook-runtime run -b /opt/bundle c 2> /dev/null", env={"HPC_HOOK": "on"})


def test_an_empty_hosts_file_is_final_only_if_it_is_the_images(site):
    assert start_bundle(site, mounted=[]).split() == ["127.0.0.1", "box"]
    assert start_bundle(site, mounted=["/etc/hosts"]) == ""
    assert "hostname-unresolvable" not in findings(site)


def test_a_network_that_is_connected_later_is_said_to_be_unchecked(site):
    """Docker 28's bundle: a resolv.conf, a new network namespace, and no hook to connect it."""
    start_bundle(site, mounted=["/etc/hosts", "/etc/resolv.conf"])
    found = findings(site)
    assert {id: finding["severity"] for id, finding in found.items()} == {
        "network-not-checked": "info"
    }
