"""`hpc-hook reap`."""

from __future__ import annotations

import argparse

from hpc_hook.base.errors import InputError
from hpc_hook.base.text import printable
from hpc_hook.cli import output
from hpc_hook.rules.leaks import (
    GRACE_SECONDS,
    MAX_GRACE_SECONDS,
    Leftover,
    ending,
    epilog,
    memory,
    verdicts,
)
from hpc_hook.rules.leaks.causes import LEAKED_GPU_WORKERS
from hpc_hook.rules.leaks.orphans import Leaks, find_leaks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("--kill", action="store_true", help="end them: TERM, then KILL")
    parser.add_argument("--job", help="only what this Slurm job has left on the node")
    parser.add_argument(
        "--grace",
        type=float,
        default=GRACE_SECONDS,
        metavar="SECONDS",
        help="the time between TERM and KILL (default: %(default)s)",
    )
    parser.add_argument(
        "--epilog",
        action="store_true",
        help="act as Slurm's epilog: follow the site's settings, write to syslog, and exit 0",
    )
    output.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    """List or end leaked processes, and return the exit status."""
    if arguments.epilog:
        epilog.run(arguments.job or "", arguments.kill)
        return 0
    leaks, doubtful = _find(arguments)
    # Without a leak there is no reason to wake the GPUs.
    by_process, before = (memory.by_process(), memory.by_gpu()) if leaks else ({}, {})
    chosen = {leak["pid"]: leak["started"] for leak in leaks if arguments.kill}
    outcomes = ending.end(chosen, arguments.grace)
    after = memory.by_gpu() if outcomes else {}
    lines = {leak["pid"]: _line(leak, by_process.get(leak["pid"])) for leak in leaks}
    findings = list(verdicts.findings(LEAKED_GPU_WORKERS, lines, outcomes))
    if arguments.json:
        processes = [_entry(leak, by_process, outcomes) for leak in leaks]
        gpus = [
            {"uuid": uuid, "used_mib": used, "used_mib_after": after.get(uuid)}
            for uuid, used in before.items()
        ]
        spared = [_entry(leak, by_process, {}) for leak in doubtful]
        output.print_json(findings, processes=processes, doubtful=spared, gpus=gpus)
    elif leaks or doubtful:
        if leaks:
            output.print_findings(findings)
        _print_doubtful(doubtful)
        _print_gpus(before, after)
    else:
        print("No leaked GPU process, of those that this user can see from here.")
    return output.exit_status(findings)


def _find(arguments: argparse.Namespace) -> Leaks:
    if arguments.job is not None and not arguments.job.isdecimal():
        raise InputError(f"--job takes a job's number, as in SLURM_JOB_ID, not {arguments.job!r}")
    if not 0 <= arguments.grace <= MAX_GRACE_SECONDS:
        raise InputError(f"--grace takes 0 to {MAX_GRACE_SECONDS} seconds")
    return find_leaks(arguments.job)


def _line(leak: Leftover, mib: int | None) -> str:
    return verdicts.describe(leak) + ("" if mib is None else f"; {mib} MiB")


def _entry(leak: Leftover, used: dict[int, int], outcomes: dict[int, str]) -> dict[str, object]:
    return {
        **{key: value for key, value in leak.items() if key != "started"},
        "job": leak["job"] or None,
        "gpu_memory_mib": used.get(leak["pid"]),
        "outcome": outcomes.get(leak["pid"]),
    }


def _print_doubtful(doubtful: list[Leftover]) -> None:
    if doubtful:
        print("These may be leaked. `reap` never ends them; use `kill` if you know that they are:")
    for leak in doubtful:
        print(f"  {printable(verdicts.describe(leak))}")


def _print_gpus(before: dict[str, int], after: dict[str, int]) -> None:
    for uuid, used in before.items():
        now = f" before, {after[uuid]} MiB now" if uuid in after else ""
        print(f"{printable(uuid)}: {used} MiB in use{now}")
