"""Slurm's HealthCheckProgram: drain a node that cannot run jobs, and resume it once it can."""

from __future__ import annotations

import os
import re
import shutil
import subprocess

from hpc_hook.base.errors import InputError
from hpc_hook.diagnosis.verdict import FAILED, UNCHECKED, Verdict
from hpc_hook.doctor import checks
from hpc_hook.reports import send_to_syslog

_SECONDS = 10
# A reason that anyone has added to is theirs.
_OUR_REASON = re.compile(r"hpc-hook: ([\w-]+ \([\w, -]+\)(?:, )?)+")
_NAMED_CHECK = re.compile(r"([\w-]+) \(")


def main() -> None:
    """Check this node, and tell Slurm if anything has changed."""
    node = os.environ.get("SLURMD_NODENAME") or os.uname().nodename.partition(".")[0]
    names = [name for name in checks.CHECKS if name not in checks.OF_THE_HOOK]
    verdicts = checks.examine(checks.this_node(), names)
    try:
        # After the checks, which take a while, so that a reason set meanwhile is seen.
        reason = _slurm("sinfo", "-ahN", "-n", node, "-o", "%E").partition("\n")[0].strip()
        if settings := change(verdicts, "" if reason == "none" else reason):
            _slurm("scontrol", "update", f"NodeName={node}", *settings)
            send_to_syslog(f"health check: {' '.join(settings)}", "warning")
    except (InputError, OSError, subprocess.TimeoutExpired) as error:
        send_to_syslog(f"health check: {error}", "warning")


def change(verdicts: dict[str, Verdict], reason: str) -> list[str]:
    """Give the settings for `scontrol update`, if any, of a node that has this reason now."""
    if reason and not _OUR_REASON.fullmatch(reason):
        return []
    if faults := checks.naming(verdicts, FAILED):
        wanted = f"hpc-hook: {faults}"
        return [] if wanted == reason else ["State=DRAIN", f"Reason={wanted}"]
    # A GPU that has gone from failing to hanging is not mended.
    causes = [verdicts[name] for name in _NAMED_CHECK.findall(reason) if name in verdicts]
    is_mended = reason and all(verdict.status != UNCHECKED for verdict in causes)
    return ["State=UNDRAIN"] if is_mended else []


def _slurm(name: str, *arguments: str) -> str:
    if not (program := shutil.which(name)):
        raise InputError(f"{name} is not on PATH")
    done = subprocess.run([program, *arguments], capture_output=True, timeout=_SECONDS)
    if done.returncode:
        raise InputError(f"{name}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
