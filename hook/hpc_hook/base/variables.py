"""Read the values of environment variables as people type them."""

from __future__ import annotations


def is_on(value: str | None) -> bool:
    """Whether a value is one of the words for yes."""
    return (value or "").lower() in ("1", "on", "true", "yes")


def is_off(value: str | None) -> bool:
    """Whether a value is one of the words for no."""
    return (value or "").lower() in ("0", "off", "false", "no")


def items(value: str) -> list[str]:
    """Split a list at its commas, and keep each item once."""
    return list(dict.fromkeys(filter(None, (item.strip() for item in value.split(",")))))


def number(env: dict[str, str], *names: str, otherwise: int = 0) -> int:
    """The first of these variables that is a number. For torchrun's `MIN:MAX`, the least."""
    values = (env.get(name, "").partition(":")[0] for name in names)
    return next((int(v) for v in values if v.isascii() and v.isdigit() and len(v) < 19), otherwise)
