"""Find third-party libraries in a Python that was started without `site`, as most starts are."""

from __future__ import annotations

_LIBRARIES = ("yaml", "jsonschema", "psutil", "pyroute2", "tomli")


class SiteOnDemand:
    """An import hook that finds nothing itself, and runs `site` before the first library."""

    def __init__(self) -> None:
        self._has_site = False

    def find_spec(self, name: str, *_: object) -> None:
        if name in _LIBRARIES and not self._has_site:
            self._has_site = True
            __import__("site").main()
