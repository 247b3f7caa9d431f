"""Leaked processes. This module reads single processes from /proc, and needs no psutil."""

from __future__ import annotations

import os
import stat

from hpc_hook.leaks import mark
from hpc_hook.linux.files import MIB, list_optional, read_optional

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Leftover(TypedDict):
        pid: int
        started: int
        name: str
        uid: int
        nodes: list[str]
        job: str
        reason: str


PARENT_DIED, JOB_ENDED = "parent-died", "job-ended"
ORPHAN, JOB_UNKNOWN = "orphan", "job-unknown"  # The reasons for a doubt.
TERMINATED, KILLED, DENIED, SURVIVED = "terminated", "killed", "denied", "survived"
# As the kernel cuts a name: to 15 characters.
DAEMONS = frozenset(
    name[:15]
    for name in (
        *("nvidia-persistenced", "nv-fabricmanager", "nvidia-imex", "nvidia-powerd"),
        *("nvidia-cuda-mps-control", "nvidia-cuda-mps-server", "nvidia-gridd", "nvidia-vgpu-mgr"),
        *("nv-hostengine", "dcgm-exporter", "X", "Xorg", "Xwayland", "slurmd", "slurmstepd"),
    )
)
# Beside a PID namespace's first process, these adopt orphans.
REAPERS = frozenset(
    ("systemd", "slurmstepd", "conmon", "containerd-shim", "tini", "catatonit", "docker-init")
)
GRACE_SECONDS, MAX_GRACE_SECONDS = 3, 15
NOTES = "/run/hpc-hook/leftovers"
_GPU_NODES = ("/dev/nvidia", "/dev/kfd")
_PF_FORKNOEXEC = 0x40


class Status:
    """A line of /proc/PID/stat. With `pid`, `started` tells a process from any later one."""

    def __init__(self, line: str) -> None:
        head, _, tail = line.rpartition(")")
        pid, _, self.name = head.partition(" (")
        fields = tail.split()
        self.pid, self.parent, self.group, self.session = map(int, (pid, *fields[1:4]))
        self.has_waited = fields[8] != "0"  # For a child, whose page faults it then counts.
        self.started = int(fields[19])
        # A main thread that has ended shows as a zombie while the others go on.
        self.ended = fields[0] in "ZX" and int(fields[17]) <= 1
        self.forked = bool(int(fields[6]) & _PF_FORKNOEXEC)  # And it has run no program since.
        # Where code and stack begin. A fork keeps both; exec draws new ones. None: hidden from us.
        self.layout = (fields[23], fields[25]) if fields[25] != "0" else None


def status_of(pid: int) -> Status | None:
    line = read_optional(f"/proc/{pid}/stat")
    return Status(line) if line else None


def is_running(pid: int, started: int) -> bool:
    status = status_of(pid)
    return status is not None and status.started == started and not status.ended


def is_init(pid: int) -> bool:
    """Whether it is the first process of a PID namespace."""
    pids = (read_optional(f"/proc/{pid}/status") or "").partition("\nNSpid:")[2].partition("\n")[0]
    return pid == 1 or pids.split()[-1:] == ["1"]


def open_files(pid: int) -> dict[int, str]:
    """By descriptor. Empty for a process that we may not look into."""
    files = {}
    for name in list_optional(f"/proc/{pid}/fd"):
        try:
            files[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
        except PermissionError:
            break
        except OSError:
            pass  # Closed since the listing.
    return files


def open_flags(pid: int, descriptor: int) -> int:
    """The flags that a descriptor was opened with, or -1 once it is closed."""
    info = read_optional(f"/proc/{pid}/fdinfo/{descriptor}") or ""
    return int("".join(info.partition("flags:")[2].split()[:1]) or "-1", 8)


def environment_of(pid: int) -> dict[str, str]:
    entries = (read_optional(f"/proc/{pid}/environ", 8 * MIB) or "").split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}


def _cgroups(pid: int) -> list[str]:
    return (read_optional(f"/proc/{pid}/cgroup") or "").split("\n")


def is_service(pid: int) -> bool:
    """Whether systemd runs it as a service, other than one that starts people's programs."""
    units = (line for line in _cgroups(pid) if line.endswith(".service"))
    shared = set(_cgroups(os.getpid())) | set(_cgroups(1))
    return any(not ("slurm" in unit or "ssh" in unit or unit in shared) for unit in units)


def gpu_nodes(pid: int) -> list[str]:
    """By name where possible: stat() on an open file would hang with the server that it is on."""
    nodes = set()
    for descriptor, path in open_files(pid).items():
        path = path.removesuffix(" (deleted)")
        if path.startswith(_GPU_NODES):
            nodes.add(path)
        elif path == "/" or f"/dev{path}".startswith(_GPU_NODES):
            nodes.add(_detached_node(f"/proc/{pid}/fd/{descriptor}", path))
    return sorted(nodes - {""})


def _detached_node(link: str, path: str) -> str:
    """Removing a container's files detaches its mounts, and a path then starts at its mount."""
    try:
        opened = os.stat(link)
        if not stat.S_ISCHR(opened.st_mode):
            return ""
        if path != "/":
            return f"/dev{path}"
        nodes = (f"/dev/{name}" for name in list_optional("/dev"))
        gpus = (node for node in nodes if node.startswith(_GPU_NODES))
        return next((node for node in gpus if os.path.samestat(opened, os.stat(node))), "")
    except OSError:
        return ""


def job_cgroup(pid: int) -> str:
    """The name of the process's job among Slurm's cgroups: `job_NUMBER`, a SLUID, or ""."""
    for folders in (line.split("/") for line in _cgroups(pid) if "slurm" in line):
        for folder, below in zip(folders, folders[1:]):
            if below.startswith("step_"):
                return folder
    return ""


def job_of(pid: int) -> str:
    """The Slurm job that started a process on this node, or ""."""
    env, cgroup = environment_of(pid), job_cgroup(pid)
    if "SLURM_SCRIPT_CONTEXT" in env:
        return ""  # The site's prolog or epilog has started it.
    if cgroup.startswith("job_"):
        job = cgroup[4:]
    elif cgroup and env.get("SLURM_JOB_SLUID", cgroup) != cgroup:
        job = ""
    else:
        # salloc's shell has a job's id too, but no slurmd has started it.
        job = mark.job_on(pid) or (env.get("SLURM_JOB_ID", "") if "SLURMD_NODENAME" in env else "")
    return job if job.isdecimal() else ""


def job_served_by(stepd: int) -> tuple[str, str]:
    """The job and the step, from the title of a step's daemon: `slurmstepd: [JOB.STEP]`."""
    title = read_optional(f"/proc/{stepd}/cmdline", 8 * MIB) or ""
    job, _, step = title.partition("[")[2].partition("]")[0].partition(".")
    return job, step.partition(" ")[0]
