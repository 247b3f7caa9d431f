"""How a container start finds its modules, which is otherwise half of what Python costs it."""

from __future__ import annotations

import marshal
import mmap
import os
import sys

BYTECODE = "/usr/libexec/hpc-hook/bytecode"  # `install` writes it.
PACKAGES = __file__.rsplit("/", 3)[0]
KEY = (sys.version, PACKAGES)
_LIBRARIES = ("yaml", "jsonschema", "psutil", "pyroute2", "tomli")
_Spec = type(vars(sys)["__spec__"])  # Importing it from importlib would cost a millisecond.

# By module: its source's path below PACKAGES, that file's stamp, and where its code lies.
Index = dict[str, tuple[str, tuple[int, int], int]]


def stamp(source: str) -> tuple[int, int]:
    """What changes when a source file does."""
    status = os.stat(f"{PACKAGES}/{source}")
    return status.st_mtime_ns, status.st_size


def read_bytecode() -> tuple[Index, memoryview]:
    """Map BYTECODE: a marshalled key and index, then code. Another Python's or copy's is empty."""
    try:
        with open(BYTECODE, "rb", buffering=0) as file:
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        key, index, size = marshal.loads(data)
    except (OSError, EOFError, ValueError, TypeError):
        return {}, memoryview(b"")
    return index if key == KEY else {}, data[-size:]


class Finder:
    """Takes our own modules from one file while their sources are unchanged.

    Python finds all else as usual. It was started without `site`, which this runs before the first
    third-party library.
    """

    def __init__(self) -> None:
        self._index, self._code = read_bytecode()
        self._has_site = False

    def find_spec(self, name: str, *_: object) -> object:
        """Claim a module whose stored code is fresh."""
        if name in _LIBRARIES and not self._has_site:
            self._has_site = True
            __import__("site").main()
        source, stored, _start = self._index.get(name, ("", None, 0))
        try:
            if not source or stamp(source) != stored:
                return None
        except OSError:
            return None
        spec = _Spec(name, self, origin=f"{PACKAGES}/{source}")
        if source.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(spec.origin)]
        return spec

    def create_module(self, spec: object) -> None:
        """Leave it to Python to make the module."""

    def exec_module(self, module: object) -> None:
        """Run a module's stored code."""
        names = vars(module)
        names["__file__"] = names["__spec__"].origin
        exec(marshal.loads(self._code[self._index[names["__name__"]][2] :]), names)
