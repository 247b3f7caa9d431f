"""Compare and tidy paths."""

from __future__ import annotations

import os


def clean_path(path: str) -> str:
    return os.path.normpath("/" + path.lstrip("/"))


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")
