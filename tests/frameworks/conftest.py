"""The real frameworks, from a venv of the machine's that the node shows to its containers."""

import os
import sys

import pytest

VENV = "/var/cache/hpc-hook-lab/frameworks"
PROGRAMS = "/src/tests/frameworks"


class Frameworks:
    bin, programs = f"{VENV}/bin", PROGRAMS
    python = f"{VENV}/bin/python"
    _shown = dict.fromkeys(("/usr", os.path.realpath(sys.base_prefix), VENV, PROGRAMS))
    # The lab's image has no Python, so a container gets the node's.
    podman = "podman run --rm --pull=never -w /tmp " + " ".join(f"-v {p}:{p}:ro" for p in _shown)


@pytest.fixture(scope="session")
def real():
    assert os.path.exists(f"{VENV}/ready"), "run these tests with `make test-frameworks`"
    return Frameworks
