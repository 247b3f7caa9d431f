"""Goes through logs once, and keeps the first place and the count of each known message."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import BinaryIO

from hpc_hook.diagnosis.catalogue import meanings
from hpc_hook.diagnosis.index import KEY, PhraseIndex
from hpc_hook.diagnosis.logs import Position, Window, windows
from hpc_hook.diagnosis.phrases import Phrase, phrases_of
from hpc_hook.diagnosis.signature import CERTAIN, WARNING, Clue, Signature

HOOK_MESSAGE = re.compile(
    rb"hpc-hook:(error|warning):(?:(?!hpc-hook:).){0,300}?\[([a-z][a-z0-9]*(?:-[a-z0-9]+)+)\]"
)
# The hook looked at the node itself, so its verdict beats a reading of the same failure.
HOOK_WEIGHTS = {b"error": 2 * CERTAIN, b"warning": WARNING}
# In a flood of repeats, counting on would take most of the time and tell nobody more.
COUNTED_REPEATS = 50_000


class Sighting:
    def __init__(
        self, meaning: Signature | Clue, log: str, position: Position, text: str, count: int
    ) -> None:
        self.meaning = meaning
        self.log = log
        self.line, self.row = position
        self.text = text
        self.count = count
        self.counted_all = True

    @property
    def place(self) -> tuple[str, int]:
        return self.log, self.row


class Scanner:
    def __init__(self, cause_ids: Collection[str]) -> None:
        self._cause_ids = cause_ids
        signatures, clues = meanings()
        known: list[Signature | Clue] = [*signatures, *clues]
        self._meanings = {
            phrase: meaning
            for meaning in known
            for wording in meaning.wordings
            for phrase in phrases_of(wording, KEY)
        }
        self._index = PhraseIndex(self._meanings)
        self._seen: dict[Phrase | tuple[bytes, ...], Sighting] = {}
        self._repeats = 0

    def read(self, log: BinaryIO, name: str) -> None:
        for window in windows(log, name):
            if self._repeats > COUNTED_REPEATS:
                self._stop_counting()
            self._find_phrases(window, name)
            self._find_hook_messages(window, name)

    def sightings(self) -> list[Sighting]:
        return list(self._seen.values())

    def _find_phrases(self, window: Window, name: str) -> None:
        found = self._index.search(window.text)
        for phrase in filter(found.__contains__, self._meanings):
            starts = [start for start in found[phrase] if start < window.end]
            if phrase in self._seen:
                self._seen[phrase].count += len(starts)
                self._repeats += len(starts)
            elif starts and (first := phrase.shortest(window.text, min(starts))):
                meaning = self._meanings[phrase]
                self._seen[phrase] = Sighting(meaning, name, *window.quote(first), len(starts))

    def _stop_counting(self) -> None:
        for phrase in self._meanings.keys() & self._seen.keys():
            self._seen[phrase].counted_all = False
        self._index = PhraseIndex([each for each in self._meanings if each not in self._seen])
        self._repeats = 0

    def _find_hook_messages(self, window: Window, name: str) -> None:
        for match in HOOK_MESSAGE.finditer(window.text):
            severity, cause_id = key = match.groups()
            if match.start() >= window.end:
                break
            if key in self._seen:
                self._seen[key].count += 1
            elif cause_id.decode() in self._cause_ids:
                meaning = Signature(cause_id.decode(), weight=HOOK_WEIGHTS[severity])
                self._seen[key] = Sighting(meaning, name, *window.quote(match), 1)
