"""MPI under Slurm's own `--container`, with the wrapper in oci.conf."""

import pytest

from lab import needs

pytestmark = [needs.program("mpicc"), needs.program("srun")]


def test_ranks_that_are_root_in_their_bundle_meet(node):
    node.write("/etc/slurm/slurm.conf", "")
    node.must("hpc-hook install slurm")
    node.start_slurm()
    node.write_bundle("/home/job/bundle", ["true"], user=True)
    start = "cd; srun --mpi=pmix --container ~/bundle"
    if "PMIX_RANK" not in node.must(f"{start} -n1 /usr/bin/env", user=True):
        pytest.skip("this Slurm gives a container none of PMIx's variables")
    output = node.must(f"{start} -n2 /usr/bin/allreduce 2", user=True)
    passed = sorted(line for line in output.splitlines() if "size=" in line)
    assert passed == [f"PASS rank={rank} size=2 euid=0" for rank in range(2)]
