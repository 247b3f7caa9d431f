import os

import pytest
from hypothesis import HealthCheck, settings

from lab import PERSISTENCED, Node, guest, needs

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip what needs a node or a guest")


@pytest.fixture(scope="session", autouse=True)
def no_boot_if_quick(request):
    def skip(*_arguments, **_options):
        pytest.skip("--quick boots nothing")

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("quick"):
            patch.setattr(Node, "__init__", skip)
            patch.setattr(guest, "kernel", skip)
        yield


def boot():
    if os.geteuid() != 0:
        pytest.skip(needs.NOT_ROOT)
    with Node() as node:
        node.install_package()
        yield node


@pytest.fixture(scope="module")
def node():
    """A node for the whole module. It has the package; `hpc-hook install` has not run."""
    yield from boot()


@pytest.fixture
def fresh_node():
    """The same for one test."""
    yield from boot()


@pytest.fixture
def gpu_node(node):
    """The module's node with the old tool, no config and no calls so far.

    Afterwards the host's socket has to be the same, whole, and under no mount.
    """
    node.mock_nvidia("1.10.0")
    node.must("rm -rf /etc/hpc-hook/config.yaml /etc/hpc-hook/disabled")
    look = f"stat -c '%i %a %u %z' {PERSISTENCED}; grep -c nvidia- /proc/self/mountinfo; true"
    before = node.must(look)
    yield node
    assert node.must(look) == before
    assert node.must(f"/opt/lab/image/usr/bin/ask-socket {PERSISTENCED}") == "persistenced\n"


@pytest.fixture(scope="module")
def no_openat2(node):
    """Puts the command `no-openat2` on the node's PATH."""
    node.must("cc -o /usr/local/bin/no-openat2 /src/tests/engines/no_openat2.c")
