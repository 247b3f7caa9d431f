"""The engines' TOML files."""

from __future__ import annotations

import sys
from typing import Any

from hpc_hook.errors import InputError
from hpc_hook.install.tree import Tree

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Table = dict[str, Any]


def read_table(tree: Tree, path: str) -> Table:
    """A missing file is an empty one."""
    return parse(tree.text(path) or "", tree.root + path)


def parse(text: str, source: str) -> Table:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source}: invalid TOML: {error}") from None


def table_at(table: Table, *keys: str) -> Table:
    """Empty where there is none."""
    for key in keys:
        inner = table.get(key)
        table = inner if isinstance(inner, dict) else {}
    return table
