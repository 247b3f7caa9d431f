"""Parse, validate and merge the site's config files."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from hpc_hook import rules
from hpc_hook.base.documents import Document, Place, plain_key, read_yaml, validate
from hpc_hook.base.errors import InputError
from hpc_hook.base.schemas import FLAG, Schema, record
from hpc_hook.rules import LEVELS


def schema() -> dict[str, Any]:
    levels = {key: {"enum": list(LEVELS)} for key in ("level", "max_level")}
    each_rule = {
        name: record(**{**levels, **getattr(rules.load(name), "OPTIONS", {})})
        for name in rules.NAMES
    }
    reports: dict[str, Schema] = {
        "folder": {"type": "string", "pattern": "^/"},
        "keep": {"type": "integer", "minimum": 0, "maximum": 100_000},
    }
    sections = {"rules": record(**each_rule), "reports": record(**reports)}
    return record(version={"enum": [1]}, dry_run=FLAG, **sections)


def read_sources(sources: Sequence[tuple[str, bytes]]) -> tuple[dict[str, Any], list[str]]:
    """The merged values, and a message for each unknown key."""
    rules_of_config = schema()
    merged: dict[str, Any] = {}
    unknown: list[str] = []
    for path, data in sources:
        document = read_yaml(data, path)
        respelt = _respelt(document, document.value, rules_of_config, ())
        document.value = _as_meant({} if respelt is None else respelt)
        validate(document, rules_of_config)
        unknown += _drop_unknown(document, document.value, rules_of_config, ())
        _merge(merged, document.value)
    return merged, unknown


def _respelt(document: Document, value: Any, schema: dict[str, Any], place: Place) -> Any:
    """Give each known key its own spelling, so that `dry-run` and `Dry_Run` mean `dry_run`."""
    known = schema.get("properties")
    if not known or not isinstance(value, dict):
        return value
    spellings = {plain_key(key): key for key in known}
    section = {}
    for typed, inner in value.items():
        key = spellings.get(plain_key(typed), typed)
        if key in section:
            raise InputError(f"{document.locate((*place, typed))}: the key {key!r} appears twice")
        section[key] = _respelt(document, inner, known.get(key, {}), (*place, typed))
    return section


def _as_meant(value: Any, place: Place = ()) -> Any:
    """Undo YAML's reading of a bare `off`, and of a key whose lines are all commented out."""
    if len(place) == 2 and place[0] == "rules" and isinstance(value, (str, bool)):
        value = {"level": value}
    if isinstance(value, dict):
        return {k: _as_meant(v, (*place, k)) for k, v in value.items() if v is not None}
    return "off" if value is False and place[-1:] in (("level",), ("max_level",)) else value


def _drop_unknown(
    document: Document, section: dict[str, Any], schema: dict[str, Any], place: Place
) -> Iterator[str]:
    known = schema["properties"]
    for key in list(section):
        if key not in known:
            del section[key]
            close = difflib.get_close_matches(str(key), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"known keys: {', '.join(known)}"
            yield f"{document.locate((*place, key))}: unknown key; {hint}"
        elif "properties" in known[key]:
            yield from _drop_unknown(document, section[key], known[key], (*place, key))


def _merge(into: dict[str, Any], values: dict[str, Any]) -> None:
    for key, value in values.items():
        if isinstance(value, dict):
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = value
