"""In audit mode, add a failure of enroot's NVIDIA hook to the start's report."""

from __future__ import annotations

import os

from hpc_hook.base import jsontext
from hpc_hook.engines import DONE, Call
from hpc_hook.linux.files import read_bytes, write_atomically
from hpc_hook.reports import Report

# Beside enroot's environment file. The guard runs NVIDIA's hook itself if it finds this.
_WATCH = ".hpc-hook-watch"


def watch(report: Report, scratch: str) -> None:
    """Ask the guard to call `nvidia_failed` if NVIDIA's hook fails."""
    write_atomically(f"{scratch}/{_WATCH}", jsontext.dumps(report.handover()), 0o600)


def nvidia_failed(call: Call) -> int:
    """Name the cause from that hook's output. The arguments are its path, status and output."""
    from hpc_hook.linux.programs import Outcome
    from hpc_hook.rules.gpu.failures import diagnose

    hook, status, log = call.arguments
    path = f"{os.path.dirname(log)}/{_WATCH}"
    report = Report(**jsontext.loads(read_bytes(path), path))
    report.is_counted = True
    with open(log, "rb") as file:
        file.seek(max(0, os.path.getsize(log) - 65536))
        finding = diagnose(Outcome(int(status), file.read().decode(errors="replace")), hook, 0)
    finding.evidence.insert(0, f"{hook} failed the start, as it would with no hpc-hook")
    report.publish(store=True, log=True, later=[finding])
    return DONE
