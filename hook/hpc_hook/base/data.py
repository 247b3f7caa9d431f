"""Plain data: records that compare by value, and nested documents."""

from __future__ import annotations

import marshal

from hpc_hook.base.hints import Any

_ORIGIN = {"rule": ""}  # Who made a record is no part of its value.


class Record:
    """Plain data that compares by value. Importing dataclasses would double the hook's start."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) | _ORIGIN == vars(other) | _ORIGIN

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def to_json(self) -> dict[str, Any]:
        """Give the fields as plain data."""
        return dict(vars(self))


def dig(document: Any, *keys: str) -> Any:
    """A nested field, or None. Engines write a missing field and `null` interchangeably."""
    for key in keys:
        document = document.get(key) if document else None
    return document


def copy_of(spec: dict[str, Any]) -> dict[str, Any]:
    """Copy a document of plain data deeply."""
    duplicate: dict[str, Any] = marshal.loads(marshal.dumps(spec))
    return duplicate
