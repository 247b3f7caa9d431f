"""`explain` on the whole logs of PyTorch and MPICH, in containers that have no hook."""

import json

import pytest

LOADER = """\
import torch
from torch.utils.data import DataLoader
for _ in DataLoader([torch.zeros(1 << 25)] * 2, num_workers=1):
    pass
"""
BUSY_PORT = """\
import socket, torch.distributed as dist
held = socket.create_server(("", 29500), family=socket.AF_INET6, dualstack_ipv6=True)
dist.TCPStore("localhost", 29500, 1, True)
"""
ABORT = """\
#include <mpi.h>
int main(void) { MPI_Init(0, 0); MPI_Abort(MPI_COMM_WORLD, 3); }
"""


@pytest.fixture(scope="module")
def site(node, real):
    node.start_slurm()
    node.import_image("podman", user=True)
    node.write("/srv/loader.py", LOADER)
    node.write("/srv/port.py", BUSY_PORT)
    node.write("/srv/bug.py", "import torch\ntorch.ones(2) @ torch.ones(3)\n")
    node.write("/srv/abort.c", ABORT)
    node.must(f"{real.bin}/mpicc -o /srv/abort /srv/abort.c")
    node.must(f"{real.bin}/mpicc -o /srv/allreduce /src/tests/lab/programs/allreduce.c")
    return node


@pytest.mark.parametrize(
    ("line", "passes", "cause"),
    [
        ("{run} lab {bin}/python /srv/loader.py", False, "shm-too-small"),
        ("{run} --shm-size=16g lab {bin}/python /srv/loader.py", True, None),
        ("{run} lab {bin}/python /srv/port.py", False, "master-port-in-use"),
        ("{run} lab {bin}/torchrun --nproc-per-node=2 /srv/bug.py", False, None),
        ("{run} lab {bin}/torchrun --nproc-per-node=2 {programs}/allreduce.py", True, None),
        ("{run} lab {bin}/mpiexec -n 2 /srv/allreduce", True, None),
        ("{run} lab {bin}/mpiexec -n 2 /srv/abort", False, None),
        (
            "srun -n2 --mpi=pmi2 {run} -e 'PMI_*' lab /srv/allreduce",
            False,
            "pmi2-descriptor-missing",
        ),
    ],
)
def test_a_whole_log_gets_its_cause_and_no_other_error(site, real, line, passes, cause):
    run = f"{real.podman} --network=host -v /srv:/srv:ro"
    job = site.run(
        line.format(run=run, bin=real.bin, programs=real.programs), user=True, timeout=90
    )
    assert (job.returncode == 0) == passes, job.stdout
    findings = json.loads(site.run("hpc-hook explain --json", stdin=job.stdout).stdout)["findings"]
    errors = [finding["id"] for finding in findings if finding["severity"] == "error"]
    assert errors == ([cause] if cause else []), job.stdout
