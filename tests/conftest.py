import os

import pytest
from hypothesis import HealthCheck, settings

from lab import Node, guest, needs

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
