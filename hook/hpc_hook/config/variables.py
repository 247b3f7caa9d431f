"""Name the HPC_HOOK_* variables that mean nothing, each with the one that was likely meant."""

from __future__ import annotations

import difflib

from hpc_hook import rules
from hpc_hook.base.text import at_most
from hpc_hook.findings import Cause

_PREFIX = "HPC_HOOK_"
_MOST = 5  # An image can set any number.


def describe_unknown(unknown: list[str], known: list[str]) -> list[str]:
    """Give a line of evidence for each. Values are left out, as they may be anything."""
    lines = [f"{n} means nothing; did you mean {_nearest(n, known)}?" for n in unknown[:_MOST]]
    return at_most(_MOST, lines + unknown[_MOST:])


def _nearest(name: str, known: list[str]) -> str:
    word = name.removeprefix(_PREFIX).upper()
    words = [other.removeprefix(_PREFIX) for other in known]
    if close := difflib.get_close_matches(word, words, n=1, cutoff=0.7):
        return _PREFIX + close[0]
    if word.startswith(("DISABLE", "ENABLE")) or word in ("OFF", "ON", ""):
        return "HPC_HOOK"
    if word == "AUDIT":
        return "HPC_HOOK_DRY_RUN"
    return _PREFIX + (_rule_about(word) or difflib.get_close_matches(word, words, 1, 0)[0])


def _rule_about(word: str) -> str:
    """Find the rule whose findings mention a word most, as those of `limits` do SHM."""
    wanted = set(word.lower().split("_"))
    mentions = [
        module.__name__.split(".")[2].upper()
        for module in rules.parts("causes")
        for cause in vars(module).values()
        if isinstance(cause, Cause) and wanted & set(cause.id.split("-"))
    ]
    return max(mentions, key=mentions.count, default="")
