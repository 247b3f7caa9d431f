"""Read TOML, which the standard library does from Python 3.11 on."""

from __future__ import annotations

import sys
from typing import Any

from hpc_hook.base.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse(text: str, source: str) -> dict[str, Any]:
    """Parse TOML, or raise InputError with the place."""
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source}: invalid TOML: {error}") from None
