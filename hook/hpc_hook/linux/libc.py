"""Call the C library, and raise its errno."""

from __future__ import annotations

import ctypes
import os

long = ctypes.c_long
_LIBRARY = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object, operation: str = "", path: str | None = None) -> int:
    """Call a function of the C library.

    Integers are passed as longs and strings as file names. A negative result raises OSError.
    """
    passed = [
        long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a
        for a in arguments
    ]
    result: int = getattr(_LIBRARY, function)(*passed)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{operation or function}: {os.strerror(number)}", path)
    return result
