"""Each fault is built in a real network namespace, and a real start has to name it."""

import copy
import json

import pytest

from lab import needs

TWO_NODES = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "2"}
ONE_NODE = {"HPC_HOOK": "on"}
HOSTS = "127.0.0.1 localhost\n10.77.0.1 n1\n10.77.0.2 n2\n10.77.0.9 box\n"
# A container's namespace on the cluster's own switch.
ROUTED = """
ip netns add routed
ip -n routed link add eth0 up type veth peer name port9 netns switch
ip -n switch link set port9 master bridge0 up
ip -n routed address add 10.77.0.9/24 dev eth0
ip -n routed address add 10.77.0.19/24 dev eth0
ip -n routed address add fd77::9/64 dev eth0 nodad
ip -n routed link set lo up
"""
BRIDGE = "br-05ab815fa14e"


@pytest.fixture(scope="module")
def start(node):
    """Runs a container with runc. Returns its output, and its findings by id."""
    node.must(f"set -e; {ROUTED}")
    base = node.write_bundle("/opt/bundle", ["true"], ["HPC_HOOK_LIMITS=off"])

    def run(*env, network="routed", launcher=TWO_NODES, hosts=HOSTS, name="box", command="true"):
        spec = copy.deepcopy(base)
        spec["hostname"] = name
        spec["process"].update(args=["sh", "-c", command], env=[*base["process"]["env"], *env])
        namespaces = [n for n in spec["linux"]["namespaces"] if n["type"] != "network"]
        joined = {} if network == "new" else {"path": f"/run/netns/{network}"}
        own = [] if network == "host" else [{"type": "network", **joined}]
        spec["linux"]["namespaces"] = namespaces + own
        bind = {"destination": "/etc/hosts", "source": "/opt/hosts", "options": ["bind"]}
        spec["mounts"].append({**bind, "type": "bind"})
        node.write("/opt/hosts", hosts)
        node.write("/opt/bundle/config.json", json.dumps(spec))
        output = node.must("hpc-hook-runtime run -b /opt/bundle c", env=launcher)
        return output, findings(node)

    return run


def findings(node, user=False):
    report = json.loads(node.must("hpc-hook report --json", user=user))["reports"][-1]
    return {f["id"]: f for f in report["findings"] if f["rule"] != "limits"}


def evidence(found, id, severity="warning"):
    assert {name: finding["severity"] for name, finding in found.items()} == {id: severity}
    return "\n".join(found[id]["evidence"])


@pytest.mark.parametrize(
    ("network", "name", "own"), [("routed", "box", "10.77.0.19"), ("host", "n1", "10.77.0.1")]
)
def test_a_healthy_job_gets_no_finding(start, network, name, own):
    env = ["MASTER_ADDR=n2", f"VLLM_HOST_IP={own}", "NCCL_SOCKET_IFNAME=^lo", "RANK=1"]
    assert start(*env, "GLOO_SOCKET_IFNAME=eth0", network=network, name=name) == ("", {})


def test_the_checks_send_no_packet(node, start):
    sent = "nsenter -n/run/netns/routed grep -E '^(Ip|Udp|Tcp):' /proc/net/snmp"
    counters = "OutRequests", "OutDatagrams", "OutSegs"

    def count():
        rows = [line.split() for line in node.must(sent).splitlines()]
        pairs = [
            pair for names, values in zip(rows[::2], rows[1::2]) for pair in zip(names, values)
        ]
        return [value for name, value in pairs if name in counters]

    before = count()
    start("MASTER_ADDR=not-in-hosts", "VLLM_HOST_IP=10.77.0.2")
    assert len(before) == 3
    assert count() == before
    assert node.must("ip -4 -n routed neighbour") == ""


def test_loopback_is_brought_up_at_fix_and_only_named_at_warn(node, start):
    node.must("ip netns add bare")
    options = {"network": "bare", "command": "cat /sys/class/net/lo/flags"}
    output, found = start(launcher={**ONE_NODE, "HPC_HOOK_RENDEZVOUS": "warn"}, **options)
    assert "lo down" in evidence(found, "loopback-down")
    assert output.endswith("0x8\n")
    output, found = start(launcher=ONE_NODE, **options)
    assert (output, found["loopback-down"]["repaired"]) == ("0x9\n", True)


@pytest.mark.parametrize(
    ("network", "env", "trouble"),
    [
        ("routed", ["MASTER_ADDR=10.60.2.1"], "has no route"),
        ("routed", ["MASTER_ADDR=fd60::1"], "has no route"),
        ("host", ["MASTER_ADDR=10.60.2.1"], "has no route"),
        ("new", ["MASTER_ADDR=n2"], "(10.77.0.2) has no route"),
        ("routed", ["VLLM_HOST_IP=10.77.0.1"], "not an address of this container"),
        ("host", ["MASTER_ADDR=10.77.0.2", "RANK=0"], "not an address of this container"),
    ],
)
def test_an_unreachable_address_is_named_with_the_links_and_routes(start, network, env, trouble):
    output, found = start(*env, network=network, name="n1")
    text = evidence(found, "rendezvous-address-unreachable")
    assert trouble in text
    assert ("routes: none" if network == "new" else "10.77.0.0/24 dev eth0") in text
    assert trouble in output


def test_loopback_cannot_be_the_master_of_several_nodes(start):
    _, found = start("MASTER_ADDR=localhost", "WORLD_SIZE=2")
    assert "is loopback" in evidence(found, "rendezvous-address-unreachable")
    assert start("MASTER_ADDR=localhost", "WORLD_SIZE=2", launcher=ONE_NODE) == ("", {})


def test_a_missing_host_name_is_added_to_a_copy_of_the_file(node, start):
    hosts = "127.0.0.1 localhost # box"
    output, found = start("MASTER_ADDR=box", hosts=hosts, command="hostname -i")
    assert evidence(found, "hostname-unresolvable", "info") == "/etc/hosts lacks box"
    assert (output, node.read("/opt/hosts")) == ("10.77.0.9\n", hosts)


def test_a_host_name_on_loopback_matters_only_with_several_nodes(start):
    hosts = "127.0.1.1 N1 box\r\n10.77.0.2 n2\r\n"
    options = {"hosts": hosts, "name": "n1", "command": "echo $GLOO_SOCKET_IFNAME"}
    output, found = start(network="host", **options)
    assert (output, found["hostname-loopback"]["repaired"]) == ("eth0\n", True)
    _, found = start("MASTER_ADDR=n2", **options)
    assert "127.0.1.1" in evidence(found, "hostname-loopback")
    assert start("MASTER_ADDR=n1", network="host", launcher=ONE_NODE, **options) == ("\n", {})


@pytest.mark.parametrize(
    ("network", "setting"),
    [
        ("routed", "NCCL_SOCKET_IFNAME=bond0"),
        ("host", "NCCL_SOCKET_IFNAME==eth"),
        ("host", "GLOO_SOCKET_IFNAME=eth0,ib0"),
        ("host", "NCCL_SOCKET_IFNAME=lo"),
    ],
)
def test_a_wrong_interface_variable_is_named_and_stays(start, network, setting):
    output, found = start(setting, network=network, name="n1", command="env")
    assert setting in evidence(found, "wrong-socket-interface")
    assert setting in output.splitlines()


def test_an_engine_bridge_that_nccl_would_pick_is_named_and_avoided_at_full(node, start):
    node.must(f"ip link add {BRIDGE} up type bridge; ip address add 172.19.0.1/16 dev {BRIDGE}")
    options = {"network": "host", "name": "n1", "command": "echo $NCCL_SOCKET_IFNAME"}
    full = {**TWO_NODES, "SLURM_STEP_NODELIST": "n[1-2]", "HPC_HOOK_RENDEZVOUS": "full"}
    try:
        _, found = start("AMD_VISIBLE_DEVICES=all", **options)
        assert BRIDGE in evidence(found, "wrong-socket-interface").splitlines()[0]
        assert start("AMD_VISIBLE_DEVICES=all", launcher=full, **options) == ("eth0\n", {})
    finally:
        node.must(f"ip link delete {BRIDGE}")


def test_podmans_bridge_is_named_where_the_master_is_on_another_node(node):
    node.import_image("podman")
    node.must("hpc-hook install podman")
    node.must("podman run --rm -e MASTER_ADDR=10.77.0.2 lab true", env=ONE_NODE)
    bridge = node.must("podman network inspect -f '{{.NetworkInterface}}' podman").strip()
    assert findings(node)["bridge-address-advertised"]["evidence"][0].endswith(f" {bridge}")
    node.must("podman run --rm -e MASTER_ADDR=10.88.0.200 lab true", env=ONE_NODE)
    assert findings(node) == {}


@pytest.mark.parametrize("network", ["", "--network=slirp4netns"])
def test_a_rootless_network_is_not_judged_before_it_is_attached(node, network):
    """The default is slirp4netns or, from podman 5 on, pasta."""
    node.import_image("podman", user=True)
    node.must("hpc-hook install podman")
    links = node.must(f"podman run --rm {network} lab ip -o -4 address", user=True)
    _, name, _, address = links.splitlines()[-1].partition("/")[0].split()
    run = f"podman run --rm -e MASTER_ADDR={address} -e GLOO_SOCKET_IFNAME={name}"
    node.must(f"{run} {network} lab true", user=True, env=ONE_NODE)
    assert findings(node, user=True) == {}
    node.must(f"{run} {network} lab true", user=True, env=TWO_NODES)
    assert "slirp4netns" in evidence(findings(node, user=True), "bridge-address-advertised")
    node.must(f"{run} --network=none lab true", user=True, env=ONE_NODE)
    assert {*findings(node, user=True)} == {
        "rendezvous-address-unreachable",
        "wrong-socket-interface",
    }


def test_docker_is_looked_at_after_it_has_connected_the_container(node):
    node.must("hpc-hook install docker")
    node.start_docker()
    node.import_image("docker")
    run = "docker run --rm --runtime=hpc-hook -e HPC_HOOK=on -e HPC_HOOK_PTRACE=off"
    node.must("docker network create training")
    node.must(f"{run} --network=training -e GLOO_SOCKET_IFNAME=eth0 lab true")
    assert findings(node) == {}
    node.must(f"{run} --network=training -e MASTER_ADDR=10.77.0.2 lab true")
    assert "the node's bridge br-" in evidence(findings(node), "bridge-address-advertised")
    node.must(f"{run} --network=host -e NNODES=2 -e AMD_VISIBLE_DEVICES=all lab true")
    assert " br-" in evidence(findings(node), "wrong-socket-interface").splitlines()[0]
    node.must("docker network rm training")
    assert node.must(f"{run} --network=none -e MASTER_ADDR=::1 lab hostname -i") == "127.0.0.1\n"


def test_a_healthy_gpu_job_on_several_nodes_loads_no_slow_library(node):
    script = """
import sys; sys.path.append("/src/tests")
import builders as b
from hpc_hook.host import Host
env = ["AMD_VISIBLE_DEVICES=all", "MASTER_ADDR=10.77.0.2", "NCCL_SOCKET_IFNAME=eth0", "NNODES=2"]
container = b.container(b.spec(*env, linux={"namespaces": []}))
host = Host()
plan = b.plan_of(container, host, only=["rendezvous", "limits", "leaks"])
assert {"leaks.found", "netns.links"} <= set(host.facts)
print(b.ids(plan), plan.goals("prestart", "createRuntime"), {"psutil", "pyroute2"} & {*sys.modules})
"""
    assert node.must("/opt/hpc-hook/bin/python -B -", stdin=script) == "[] [] set()\n"


@needs.enroot
def test_enroot_names_a_fault_of_the_nodes_network(node):
    node.import_image("enroot", user=True)
    node.must("hpc-hook install enroot")
    output = node.must("enroot start -e MASTER_ADDR=10.60.2.1 lab true", user=True, env=ONE_NODE)
    assert "MASTER_ADDR=10.60.2.1 has no route" in output
