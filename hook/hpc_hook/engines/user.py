"""Getting words to the person who started the container."""

from __future__ import annotations

import os

from hpc_hook.base.hints import Sequence
from hpc_hook.findings import Finding, describe, most_severe_first
from hpc_hook.linux.processes import identity
from hpc_hook.reports import Report


def tell(findings: Sequence[Finding], listener: int | None = None) -> bool:
    """Write warnings and errors to a process's stderr, or to ours. Say whether it worked."""
    worth_saying = [f for f in most_severe_first(findings) if f.severity != "info"]
    if not worth_saying:
        return True
    return say("".join(f"{describe(finding)}\n" for finding in worth_saying), listener)


def tell_pyxis_job(findings: Sequence[Finding], report: Report) -> None:
    """Under pyxis, which drops our stderr, send warnings to the job's output another way."""
    has_warning = any(finding.severity != "info" for finding in findings)
    if has_warning and report.container and report.fields["engine"] == "pyxis":
        from hpc_hook.engines import pyxis_output

        pyxis_output.tell(findings, report.container.launcher, report.folder)


def say(text: str, listener: int | None = None) -> bool:
    """Write text to a process's stderr, or to ours. Say whether it worked."""
    try:
        os.write(2 if listener is None else _stderr_of(listener), text.encode())
    except OSError:
        return False
    return True


def _stderr_of(pid: int) -> int:
    from hpc_hook.linux.syscalls import pidfd_getfd, pidfd_open

    try:
        # Only the descriptor itself serves for a socket, and shares its offset in a file.
        return pidfd_getfd(pidfd_open(pid), 2)
    except OSError:
        return os.open(f"/proc/{pid}/fd/2", os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK)


def still_running(process: str | None) -> int | None:
    """Give the pid of this `identity`, if that process still runs."""
    pid = int(process.partition("@")[0]) if process else 0
    return pid if pid and identity(pid) == process else None
