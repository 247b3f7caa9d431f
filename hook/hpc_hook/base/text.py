"""Findings as text for a terminal or a log. What came from an image or a log stays text."""

from __future__ import annotations

STYLES = {"error": "1;31", "warning": "1;33", "info": "1;36", "bold": "1", "+": "32", "-": "31"}


def printable(text: str) -> str:
    """Spell out control characters, so that none can move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def paint(text: str, style: str, colour: bool) -> str:
    """Colour text for a terminal, if colour is wanted."""
    return f"\x1b[{STYLES[style]}m{text}\x1b[0m" if colour else text


def at_most(limit: int, lines: list[str]) -> list[str]:
    """The first of these lines, and one that counts the rest."""
    return [*lines[:limit], f"and {len(lines) - limit} more"] if lines[limit:] else lines
