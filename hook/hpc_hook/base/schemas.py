"""Builders for JSON schemas."""

from __future__ import annotations

from typing import Any

Schema = dict[str, Any]

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def record(*required: str, **fields: Schema) -> Schema:
    """An object with these fields, of which the named ones have to be there."""
    return {"type": "object", "required": list(required), "properties": fields}


def list_of(item: Schema) -> Schema:
    """An array of such items."""
    return {"type": "array", "items": item}


def map_of(value: Schema) -> Schema:
    """An object with any keys and such values."""
    return {"type": "object", "additionalProperties": value}


def or_null(schema: Schema) -> Schema:
    """The same schema, which also allows `null`."""
    return {**schema, "type": [schema["type"], "null"]}
