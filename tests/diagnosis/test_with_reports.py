"""`explain --job` weighs a log against the reports of real starts."""

from lab import needs

BUS_ERROR = "DataLoader worker (pid 7) is killed by signal: Bus error.\n"


@needs.program("srun")
def test_a_jobs_ample_shm_rules_the_cause_out(node):
    node.import_image("podman", user=True)
    node.start_slurm()
    node.must("hpc-hook install podman")
    node.write("/tmp/log", BUS_ERROR)
    named = []
    for job, size in enumerate(("12g", "100m"), start=1):
        start = f"podman run --rm --pull=never --network=none --shm-size={size} lab true"
        node.must(f"srun -n1 {start}", user=True)
        named.append("[shm-too-small]" in node.run(f"hpc-hook explain --job {job} /tmp/log").stdout)
    assert named == [False, True]
