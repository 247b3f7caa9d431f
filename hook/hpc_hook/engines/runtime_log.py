"""The runtime's `--log` file. containerd shows its last error, and nothing of stderr."""

from __future__ import annotations

import os

from hpc_hook.base import jsontext
from hpc_hook.base.hints import Sequence
from hpc_hook.findings import Finding, describe
from hpc_hook.linux.files import read_bytes, write_atomically


def _entry(findings: Sequence[Finding]) -> bytes:
    errors = (describe(finding) for finding in findings if finding.severity == "error")
    return jsontext.dumps({"level": "error", "msg": "\n".join(errors)}) + b"\n"


def append(path: str, findings: Sequence[Finding]) -> None:
    """Write findings into the runtime's log, from which the engine takes its error."""
    try:
        with open(path, "ab") as log:
            log.write(_entry(findings))
    except OSError:
        pass  # The refusal stands, and the report has its reason.


def have_last_word(path: str, findings: Sequence[Finding]) -> None:
    """Make these findings the end of crun's log.

    crun is about to add a bare exit code, and hides the hook's words. It holds the old file.
    """
    if os.path.isfile(path) and not os.path.islink(path):
        write_atomically(path, read_bytes(path) + _entry(findings))
