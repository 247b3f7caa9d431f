"""Compare and tidy paths."""

from __future__ import annotations

import os


def clean_path(path: str) -> str:
    """Make a path absolute and free of `.`, `..` and doubled slashes."""
    return os.path.normpath("/" + path.lstrip("/"))


def is_within(path: str, folder: str) -> bool:
    """Whether a clean path is this folder or lies below it."""
    return (path + "/").startswith(folder.rstrip("/") + "/")
