"""Reads a log of any size in overlapping windows, and quotes lines from them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from hpc_hook.base.errors import InputError
from hpc_hook.diagnosis.squeeze import COLOUR, offset_of, squeeze

BLOCK = 32 * 1024
OVERLAP = 2048  # Longer than any message, so that none is lost between two windows.
QUOTE_MARGIN = 160
COMPRESSED = {b"\x1f\x8b": "zcat", b"\xfd7zXZ": "xzcat", b"\x28\xb5\x2f\xfd": "zstdcat"}
LINE_END = re.compile(rb"[\r\n]")


class Position(NamedTuple):
    """Where in a log something stands."""

    line: int  # As an editor counts them.
    row: int  # A progress bar's carriage returns part one line into many messages.

    def after(self, text: bytes) -> Position:
        lines = text.count(b"\n")
        returns = text.count(b"\r") - text.count(b"\r\n")
        return Position(self.line + lines, self.row + lines + returns)


class Window:
    """A piece of a log. Matches that start at `end` or later belong to the next one."""

    def __init__(self, own: bytes, following: bytes, start: Position) -> None:
        self._raw = own + following
        self._start = start
        self.text = squeeze(self._raw)
        self.end = len(self.text) - len(squeeze(following))

    def quote(self, match: re.Match[bytes]) -> tuple[Position, str]:
        """The position and the text of the line that holds a match, shortened if it is long."""
        start = offset_of(self._raw, match.start())
        stop = start + offset_of(self._raw[start : start + OVERLAP], len(match[0]) - 1) + 1
        before = LINE_END.split(self._raw[max(start - QUOTE_MARGIN, 0) : start])[-1]
        after = LINE_END.split(self._raw[stop : stop + QUOTE_MARGIN])[0]
        line = COLOUR.sub(b"", (before + self._raw[start:stop] + after).replace(b"\0", b""))
        words = line.decode("utf-8-sig", errors="replace").split()
        if len(before) == QUOTE_MARGIN:
            words.insert(0, "...")
        if len(after) == QUOTE_MARGIN:
            words.append("...")
        return self._start.after(self._raw[:start]), " ".join(words)


def windows(log: BinaryIO, name: str) -> Iterator[Window]:
    pending = log.read(OVERLAP)
    _refuse_compressed(pending, name)
    start = Position(1, 1)
    while block := log.read(BLOCK):
        pending += block
        cut = _cut(pending)
        yield Window(pending[:cut], pending[cut:], start)
        start = start.after(pending[:cut])
        pending = pending[cut:]
    yield Window(pending, b"", start)


def _cut(pending: bytes) -> int:
    """Where the next window starts: at the end of a line, if one is near."""
    latest = max(len(pending) - OVERLAP, 0)
    newline = pending.rfind(b"\n", max(latest - OVERLAP, 0), latest)
    return latest if newline < 0 else newline


def _refuse_compressed(start: bytes, name: str) -> None:
    for magic, tool in COMPRESSED.items():
        if start.startswith(magic):
            raise InputError(f"{name} is compressed: pipe it in through {tool}")
