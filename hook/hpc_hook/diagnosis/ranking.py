"""Weighs the messages that a log holds, and puts their causes in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hpc_hook.diagnosis.ordinary import ABORTED
from hpc_hook.diagnosis.sightings import Sighting
from hpc_hook.diagnosis.signature import (
    HINT,
    LAST_RESORT,
    NEXT_CAUSE,
    REPORTED,
    WARNING,
    Clue,
    Signature,
)
from hpc_hook.findings import Cause, Finding, Severity

QUOTED_LINES = 3
_LAST_CHECK = "the job runs once the remedy is followed"


class Candidate:
    """A cause, with everything in the log that speaks for or against it."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause
        self.messages: list[tuple[int, Sighting]] = []
        self.clues: dict[Clue, Sighting] = {}
        self.context: list[Sighting] = []
        self.is_broad = False  # A message of the log lists another cause before it.
        self.is_proven = False

    @property
    def score(self) -> int:
        """Repeats add nothing: a thousand ranks print one fault a thousand times."""
        shift = sum(clue.shifts[self.cause.id] for clue in self.clues)
        return max(weight for weight, _ in self.messages) + shift

    @property
    def sightings(self) -> list[Sighting]:
        """The most telling first."""
        return [seen for _, seen in sorted(self.messages, key=lambda message: -message[0])]

    def evidence(self) -> list[str]:
        support = [seen for clue, seen in self.clues.items() if clue.shifts[self.cause.id] > 0]
        lines: dict[tuple[str, int], Sighting] = {}
        for seen in self.sightings[:QUOTED_LINES] + self.context + support:
            lines.setdefault(seen.place, seen)
        return [_quote(seen) for seen in lines.values()]


def rank(
    sightings: Sequence[Sighting], causes: Mapping[str, Cause], checks: Mapping[str, str]
) -> list[Finding]:
    """Most likely first. Of two equally certain faults, the earlier often caused the later."""
    candidates = sorted(_candidates(sightings, causes), key=_likeliest_first)
    reported = [candidate for candidate in candidates if candidate.score >= REPORTED]
    if all(candidate.score <= WARNING for candidate in reported):
        # A warning says more than a hint does.
        rest = [each for each in candidates[len(reported) :] if each.score > HINT or not reported]
        reported += _last_resort(rest)
    findings = []
    explained: list[Sighting] = []
    for candidate in reported:
        finding = candidate.cause.finding(_severity(candidate, explained), *candidate.evidence())
        is_certain = candidate.is_proven and finding.severity == "error"
        finding.confidence = "certain" if is_certain else "possible"
        finding.check = "" if is_certain else checks.get(finding.id, _LAST_CHECK)
        findings.append(finding)
        explained += candidate.sightings
    return findings


def _likeliest_first(candidate: Candidate) -> tuple[int, int, bool, str]:
    return -candidate.score, candidate.sightings[0].row, candidate.is_broad, candidate.cause.id


def _candidates(sightings: Sequence[Sighting], causes: Mapping[str, Cause]) -> list[Candidate]:
    candidates: dict[str, Candidate] = {}
    in_order = sorted(sightings, key=lambda seen: seen.row)
    clues = _first_of_each_clue(in_order)
    for seen in in_order:
        signature = seen.meaning
        if isinstance(signature, Signature) and _counts(signature, seen, clues):
            for place, cause_id in enumerate(signature.causes):
                if cause_id not in causes:
                    continue  # Its rule is not part of this build.
                candidate = candidates.setdefault(cause_id, Candidate(causes[cause_id]))
                candidate.messages.append((signature.weight - place * NEXT_CAUSE, seen))
                candidate.is_broad |= place > 0
                candidate.is_proven |= signature.certain and place == 0
                candidate.context += [clues[signature.beside]] if signature.beside else []
    for clue, seen in clues.items():
        for cause_id in candidates.keys() & clue.shifts:
            candidates[cause_id].clues[clue] = seen
    return list(candidates.values())


def _first_of_each_clue(in_order: Sequence[Sighting]) -> dict[Clue, Sighting]:
    clues: dict[Clue, Sighting] = {}
    for seen in in_order:
        if isinstance(seen.meaning, Clue):
            clues.setdefault(seen.meaning, seen)
    return clues


def _counts(signature: Signature, seen: Sighting, clues: Mapping[Clue, Sighting]) -> bool:
    abort = clues.get(ABORTED) if signature.aftermath else None
    # Lines of different logs have no order, and a rank that aborts had got past its start.
    if abort and (abort.log != seen.log or abort.row < seen.row):
        return False
    return signature.unless not in clues and (not signature.beside or signature.beside in clues)


def _last_resort(candidates: list[Candidate]) -> list[Candidate]:
    """The causes of the first general message, unless a clue speaks against them.

    Only the first: a later line is more general still.
    """
    general = [
        (seen, candidate)
        for candidate in candidates
        for weight, seen in candidate.messages
        if weight <= LAST_RESORT and weight <= candidate.score
    ]
    return [candidate for seen, candidate in general if seen is general[0][0]]


def _severity(candidate: Candidate, explained: list[Sighting]) -> Severity:
    """A cause of lines that likelier causes already explain is only an alternative."""
    own, known = ({seen.place for seen in each} for each in (candidate.sightings, explained))
    # The other lines of a broad cause follow from the narrow one that was listed before it.
    if own <= known or (own & known and candidate.is_broad and not candidate.is_proven):
        return "info"
    is_survivable = REPORTED <= candidate.score <= WARNING or candidate.score <= HINT
    return "warning" if is_survivable else "error"


def _quote(seen: Sighting) -> str:
    place = f"{seen.log}:{seen.line}: " if seen.log else ""
    repeats = (
        f" ({'' if seen.counted_all else 'at least '}{seen.count} times)" if seen.count > 1 else ""
    )
    return f"{place}{seen.text}{repeats}"
