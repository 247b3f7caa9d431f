"""Lift the engine's default limits on tasks and on open files."""

from __future__ import annotations

from hpc_hook.base.data import dig
from hpc_hook.edits import SetPidsLimit, SetRlimit
from hpc_hook.plan import Container, Host, Repair, Steps
from hpc_hook.rules.limits import causes, facts

PODMANS_TASKS = 2048
DEFAULT_FILES = 1024
# Some programs close every possible descriptor, which takes minutes under a limit of a billion.
MOST_FILES = 1 << 20
_NOFILE = "RLIMIT_NOFILE"


def tasks(container: Container) -> Steps:
    """Leave the count of threads to the limits of the job and the user, as outside a container."""
    by_podman = container.annotations.get("io.container.manager") == "libpod"
    if by_podman and dig(container.spec, "linux", "resources", "pids", "limit") == PODMANS_TASKS:
        evidence = f"the container has podman's default limit of {PODMANS_TASKS} tasks"
        edit = SetPidsLimit(-1, "the job can start as many threads as outside a container")
        yield Repair(causes.PIDS_LIMIT_TOO_LOW.finding("warning", evidence), edit)


def open_files(container: Container, host: Host) -> Steps:
    """Raise a soft limit of 1,024 that comes from the engine, and not from the job's launcher."""
    limits = dig(container.spec, "process", "rlimits") or ()
    given = next((limit for limit in limits if limit["type"] == _NOFILE), None)
    if given is None and (container.launcher or not container.engine.spec_is_first_hand):
        return  # The container inherits the launcher's limit.
    own = facts.open_files(host)
    current = given or own
    if current is None or current["soft"] != DEFAULT_FILES:
        return
    hard = current["hard"]
    if own and hard == DEFAULT_FILES:
        hard = min(max(own["hard"], hard), MOST_FILES)
    wanted = own["soft"] if own and container.launcher else MOST_FILES
    evidence = f"the container has the engine's default limit of {DEFAULT_FILES} open files"
    finding = causes.NOFILE_TOO_LOW.finding("warning", evidence)
    if (soft := min(wanted, hard, MOST_FILES)) > DEFAULT_FILES:
        yield Repair(finding, SetRlimit(_NOFILE, soft, hard, f"the job can open {soft} files"))
    elif wanted > DEFAULT_FILES:
        yield finding
