"""The engines' TOML files."""

from __future__ import annotations

from typing import Any

from hpc_hook.base.toml import parse
from hpc_hook.install.tree import Tree

Table = dict[str, Any]


def read_table(tree: Tree, path: str) -> Table:
    """Parse a TOML file. A missing file is an empty one."""
    return parse(tree.text(path) or "", tree.root + path)


def table_at(table: Table, *keys: str) -> Table:
    """Empty where there is none."""
    for key in keys:
        inner = table.get(key)
        table = inner if isinstance(inner, dict) else {}
    return table
