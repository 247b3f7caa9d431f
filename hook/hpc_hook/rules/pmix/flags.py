"""The flags of `podman run`, for the choices that leave no mark in the spec."""

from __future__ import annotations

from hpc_hook.base.data import dig
from hpc_hook.plan import Container

# The short flags that take no value, so that another can follow in the same word: `-dp 80:80`.
_SWITCHES = "ditq"


class Flags:
    """The flags that podman was given.

    Only names are kept, since values may hold secrets.
    """

    def __init__(self, container: Container) -> None:
        words = list(container.engine.command)
        arguments = list(dig(container.spec, "process", "args") or ())
        # The program's own arguments end both lists.
        while words and arguments and words[-1] == arguments[-1]:
            del words[-1], arguments[-1]
        # Under `podman start` they were given earlier, to `podman create`.
        self.are_known = "run" in words and "start" not in words[: words.index("run")]
        self._names = {_name(word) for word in words if word.startswith("-")}

    def has(self, name: str) -> bool:
        return name in self._names

    def first_of(self, *names: str) -> str | None:
        return next(filter(self.has, names), None)


def _name(word: str) -> str:
    if word.startswith("--"):
        return word.partition("=")[0]
    return "-" + word[1:].lstrip(_SWITCHES)[:1]
