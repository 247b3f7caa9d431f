"""Remedies for failures that only PyTorch prints."""

import pytest

from remedies import Case, each, follow

STORE = """\
import datetime, os, socket, sys, torch.distributed as dist

def store(is_server):
    port, patience = int(os.environ["MASTER_PORT"]), datetime.timedelta(seconds=1)
    return dist.TCPStore("localhost", port, is_master=is_server, timeout=patience)

taken = socket.create_server(("", 29500), family=socket.AF_INET6, dualstack_ipv6=True)
rank_0 = None if "--without-rank-0" in sys.argv else store(True)
store(False).set("met", "yes")
"""
CASES = [
    Case(
        "master-port-in-use",
        "-e MASTER_PORT={} lab PYTHON /srv/store.py",
        "choose a MASTER_PORT for each job",
        before="29500",
        instead="29501",
    ),
    Case(
        "rendezvous-server-never-started",
        "-e MASTER_PORT=29501 lab PYTHON /srv/store.py {}",
        "look for an earlier failure of rank 0",
        before="--without-rank-0",
        instead="",
    ),
]


@pytest.fixture(scope="module")
def site(node):
    node.import_image("podman", user=True)
    node.write("/srv/store.py", STORE)
    return node


@each(CASES)
def test_under_podman(site, real, case):
    rest = case.line.replace("PYTHON", real.python)
    follow(site, case._replace(line=f"{real.podman} --network=host -v /srv:/srv:ro {rest}"))
