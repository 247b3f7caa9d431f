"""The PMIx launch that the launcher's environment describes."""

from __future__ import annotations

from hpc_hook.base.variables import number
from hpc_hook.findings import Severity
from hpc_hook.host import launchers
from hpc_hook.job.slurm import Step
from hpc_hook.plan import Container, Host
from hpc_hook.rules.pmix.flags import Flags

SLURM_PREFIX = "slurm.pmix."
_URI = "PMIX_SERVER_URI"
_LONGEST_NAMESPACE = 200
_FROM_MPIRUN = (
    "OMPI_MCA_",
    "OMPI_COMM_WORLD_",
    "OMPI_APP_CTX_",
    "OMPI_FILE_LOCATION",
    "OMPI_FIRST_RANKS",
    "OMPI_NUM_APP_CTX",
    "OMPI_UNIVERSE_SIZE",
    "OMPI_WORLD_",
    "PRTE_",
)
# Names with these endings say where the host's own MPI is installed.
_OF_THE_HOST = ("_PREFIX", "_HOME", "_ROOT", "_DIR", "_prefix", "_component_path", "_param_files")


class Launch:
    def __init__(self, container: Container, host: Host) -> None:
        self.env = env = container.launcher
        self.per_task = container.engine.per_task
        self.own_env = container.env
        self.step = Step(env)
        self.namespace = env["PMIX_NAMESPACE"]
        # An mpirun in an allocation passes Slurm's variables on, and they describe its daemons.
        self.by_slurm = self.namespace.startswith(SLURM_PREFIX)
        self.uris = [value for name, value in env.items() if name.startswith(_URI)]
        if self.by_slurm:
            self.has_peers = self.step.tasks > 1 or "SLURM_HET_SIZE" in env
            self.shares_node = self.step.tasks > self.step.nodes
        else:
            self.has_peers = env.get("OMPI_COMM_WORLD_SIZE") != "1"
            self.shares_node = env.get("OMPI_COMM_WORLD_LOCAL_SIZE") != "1"
        self.flags = Flags(container)
        # Whether the job itself asked for PMIx, and not merely the site's `MpiDefault`.
        self.was_asked_for = (
            bool(env.get("HPC_HOOK_PMIX")) or not self.by_slurm or _is_unusual(host, env)
        )
        # Whether its programs are pointed at the server anyway, as under pyxis or `-e 'PMIX_*'`.
        self.is_handed_over = not self.per_task or (
            "PMIX_NAMESPACE" in container.env and not self.flags.has("--env-host")
        )
        caller = container.caller
        self.uid, self.gid = caller.host_uid, caller.host_gid
        if not caller.rootless:
            # As under `sudo -E podman`: the job is still the user's.
            self.uid = number(env, "SLURM_JOB_UID", otherwise=self.uid)
            self.gid = number(env, "SLURM_JOB_GID", otherwise=self.gid)

    @property
    def severity(self) -> Severity:
        """For a fault that stops MPI: one warning for the step, if the step may be MPI at all."""
        is_first = self.env.get("PMIX_RANK", "0") == "0"
        return "warning" if is_first and (self.has_peers or self.is_handed_over) else "info"

    @property
    def family(self) -> str:
        """How the launcher's namespaces begin. Later steps can join a running container."""
        if self.by_slurm:
            return SLURM_PREFIX
        is_plain = self.namespace.isascii() and self.namespace.isprintable()
        return self.namespace[:_LONGEST_NAMESPACE] if is_plain else ""

    @property
    def tcp_addresses(self) -> list[str]:
        """From `NAME;tcp4://ADDRESS:PORT`."""
        return sorted({uri.partition("://")[2] for uri in self.uris if ";tcp" in uri})

    @property
    def sockets(self) -> list[str]:
        """From `NAME:RANK:/PATH`."""
        return sorted({"/" + uri.partition(":/")[2] for uri in self.uris if _is_socket(uri)})

    def chosen(self, name: str) -> str | None:
        """The value that a rank gets without this rule's defaults."""
        inherits = not self.per_task or is_forwarded(name, self.by_slurm)
        return self.own_env.get(name, self.env.get(name) if inherits else None)

    def unset(self, defaults: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in defaults.items() if self.chosen(name) is None}


def _is_unusual(host: Host, env: dict[str, str]) -> bool:
    """Only slurm.conf tells `--mpi=pmix` from `MpiDefault=pmix`. One that cannot be read: no."""
    default = launchers.mpi_default(host, env)
    return default is not None and "pmix" not in default.lower()


def _is_socket(uri: str) -> bool:
    return ":/" in uri and ";tcp" not in uri


def is_forwarded(name: str, by_slurm: bool) -> bool:
    families = ("PMIX_",) if by_slurm else ("PMIX_", *_FROM_MPIRUN)
    return name.startswith(families) and not name.endswith(_OF_THE_HOST)
