"""What the hook has to say about a container, a node or a log."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, Literal

    Severity = Literal["info", "warning", "error"]

SEVERITIES = ("error", "warning", "info")


class Record:
    """Plain data that compares by value. Importing dataclasses would double the hook's start."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


class Finding(Record):
    def __init__(
        self,
        id: str,
        severity: Severity,
        message: str,
        evidence: list[str],
        remedy: str,
        repaired: bool = False,
    ) -> None:
        self.id = id
        self.severity = severity
        self.message = message
        self.evidence = evidence
        self.remedy = remedy
        self.repaired = repaired

    def as_warning(self) -> Finding:
        """The same finding, for a start that goes on in spite of it."""
        severity: Severity = "warning" if self.severity == "error" else self.severity
        return Finding(self.id, severity, self.message, self.evidence, self.remedy, self.repaired)

    def as_repaired(self) -> Finding:
        return Finding(self.id, "info", self.message, self.evidence, self.remedy, repaired=True)


class Cause(Record):
    """An entry of the catalogue. A remedy starts with who can act: "(admin)" or "(user)"."""

    def __init__(self, id: str, message: str, remedy: str) -> None:
        self.id = id
        self.message = message
        self.remedy = remedy

    def finding(self, severity: Severity, *evidence: str, remedy: str = "") -> Finding:
        """This cause as seen in one place, where a more exact remedy may be known."""
        return Finding(self.id, severity, self.message, list(evidence), remedy or self.remedy)


def most_severe_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
