"""Names the causes of the failures in a log, most likely first."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import BinaryIO

from hpc_hook.diagnosis.catalogue import causes_by_id, checks
from hpc_hook.diagnosis.ranking import rank
from hpc_hook.diagnosis.sightings import Scanner
from hpc_hook.findings import Finding


def explain_logs(logs: Iterable[tuple[str, BinaryIO]]) -> list[Finding]:
    """The named logs are one job's: a clue in one counts for a failure in another."""
    causes = causes_by_id()
    scanner = Scanner(causes)
    for name, log in logs:
        scanner.read(log, name)
    return rank(scanner.sightings(), causes, checks())


def explain_text(text: str) -> list[Finding]:
    """For a tool's output. The evidence is its matching lines, with no place before them."""
    return explain_logs([("", io.BytesIO(text.encode(errors="replace")))])
