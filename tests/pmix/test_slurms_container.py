"""MPI under Slurm's own `--container`, with the wrapper in oci.conf."""

from lab import needs

pytestmark = [needs.program("mpicc"), needs.program("srun")]


def test_ranks_that_are_root_in_their_bundle_meet_if_slurm_passes_the_variables(node):
    node.write("/etc/slurm/slurm.conf", "")
    node.must("hpc-hook install slurm")
    node.start_slurm()
    node.write_bundle("/home/job/bundle", ["true"], user=True)
    start = "cd; srun --mpi=pmix --container ~/bundle"
    seen = node.must(f"{start} -n1 /usr/bin/sh -c 'env; ls -A /'", user=True)
    is_passed = "PMIX_RANK" in seen  # Slurm 22.05 passes none, and starts one task at most.
    assert (".hpc-hook" in seen) == is_passed
    if not is_passed:
        return
    output = node.must(f"{start} -n2 /usr/bin/allreduce 2", user=True)
    passed = sorted(line for line in output.splitlines() if "size=" in line)
    assert passed == [f"PASS rank={rank} size=2 euid=0" for rank in range(2)]
