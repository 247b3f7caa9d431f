"""PMI-1 and PMI-2 talk over an inherited descriptor, for which an OCI spec has no field."""

from __future__ import annotations

from hpc_hook.host import launchers
from hpc_hook.job.slurm import Step
from hpc_hook.plan import Container, Host, Steps
from hpc_hook.rules.pmix.causes import PMI2_DESCRIPTOR_MISSING

_REMEDY = (
    "(user) use `srun --mpi=pmix`, or hand it over as descriptor 3: srun --mpi=pmi2 bash -c "
    "'podman run --preserve-fds=1 -e \"PMI_*\" -e PMI_FD=3 IMAGE PROGRAM 3<&$PMI_FD'"
)


def plan(container: Container, host: Host) -> Steps:
    env, inside = container.launcher, container.env.get("PMI_FD")
    if inside == "3":
        return  # The remedy has been followed.
    # Where it is the site's default, most steps that have the descriptor are no MPI jobs.
    was_asked_for = Step(env).tasks > 1 and launchers.mpi_default(host, env) not in (None, "pmi2")
    is_loud = env.get("PMI_RANK", "0") == "0" and (was_asked_for or inside is not None)
    found = f"PMI_FD={env['PMI_FD']}, and the runtime closes the descriptors above 2"
    yield PMI2_DESCRIPTOR_MISSING.finding("warning" if is_loud else "info", found, remedy=_REMEDY)
