"""The site's settings, and what a launcher and an image may make of them."""

from __future__ import annotations

import os

from hpc_hook import rules
from hpc_hook.base.hints import Any, Iterator, ModuleType, Sequence
from hpc_hook.base.variables import is_off, is_on
from hpc_hook.diagnosis.causes.hook import SETTING_IGNORED
from hpc_hook.findings import Finding
from hpc_hook.host.state import cached
from hpc_hook.job.container import Container
from hpc_hook.linux.files import MIB, read_bytes
from hpc_hook.rules import LEVELS

FOLDER = "/etc/hpc-hook"
DISABLED = f"{FOLDER}/disabled"
MAX_SIZE = MIB // 4

OFF, WARN, FIX, FULL = range(4)
REPORT_DEFAULTS = {"folder": None, "keep": 200}


class Settings:
    """One rule's level and options, for one container."""

    def __init__(self, level: int, options: dict[str, Any]) -> None:
        self.level = level
        self.options = options


class Config:
    def __init__(self, values: dict[str, Any] | None = None, unknown: Sequence[str] = ()) -> None:
        values = values or {}
        self.dry_run: bool = values.get("dry_run", False)
        self.rules: dict[str, dict[str, Any]] = values.get("rules", {})
        self.reports: dict[str, Any] = {**REPORT_DEFAULTS, **values.get("reports", {})}
        # A message for each key that this release lacks. A later release's config still works.
        self.unknown = list(unknown)

    def is_off(self, container: Container) -> bool:
        return is_off(container.launcher.get("HPC_HOOK"))

    def is_dry_run(self, container: Container) -> bool:
        return self.dry_run or is_on(container.launcher.get("HPC_HOOK_DRY_RUN"))

    def site_levels(self, name: str) -> tuple[int, int]:
        """A rule's level, and the highest that a launcher may ask for."""
        site = self.rules.get(name, {})
        highest = LEVELS.index(site.get("max_level", "full"))
        return min(LEVELS.index(site.get("level", "fix")), highest), highest

    def granted_level(self, name: str, container: Container) -> int:
        level, highest = self.site_levels(name)
        return min(_asked_level(name, container.launcher, level), highest)

    def options(self, name: str, rule: ModuleType) -> dict[str, Any]:
        site, known = self.rules.get(name, {}), getattr(rule, "OPTIONS", {})
        return {key: site.get(key, schema["default"]) for key, schema in known.items()}

    def settings(self, name: str, rule: ModuleType, container: Container) -> Settings:
        level = self.granted_level(name, container)
        if not (hasattr(rule, "restricts") and rule.restricts(container)):
            level = min(level, accepted_level(name, container.env))
        return Settings(level, self.options(name, rule))

    def complaints(self, container: Container) -> list[Finding]:
        ignored = [*self.unknown, *_misspelt_levels(container.launcher)]
        if not ignored:
            return []
        return [SETTING_IGNORED.finding("warning", *ignored)]


def _asked_level(name: str, env: dict[str, str], otherwise: int) -> int:
    value = env.get(f"HPC_HOOK_{name.upper()}", "").lower()
    if is_off(value):
        return OFF
    return LEVELS.index(value) if value in LEVELS else otherwise


def accepted_level(name: str, env: dict[str, str]) -> int:
    """The most that the container's own environment accepts."""
    if is_off(env.get("HPC_HOOK")):
        return OFF
    return min(_asked_level(name, env, FULL), WARN if is_on(env.get("HPC_HOOK_DRY_RUN")) else FULL)


def _misspelt_levels(launcher: dict[str, str]) -> Iterator[str]:
    for name in rules.NAMES:
        variable = f"HPC_HOOK_{name.upper()}"
        if launcher.get(variable) and _asked_level(name, launcher, -1) < 0:
            yield f"{variable}={launcher[variable]} is not one of {', '.join(LEVELS)}"


def site_files(folder: str = FOLDER) -> list[str]:
    """In the order in which they apply."""
    try:
        names = sorted(os.listdir(f"{folder}/config.d"))
    except FileNotFoundError:
        names = []
    drop_ins = [f"{folder}/config.d/{n}" for n in names if n.endswith(".yaml") and n[0] != "."]
    main = f"{folder}/config.yaml"
    return [main, *drop_ins] if os.path.lexists(main) else drop_ins


def _read(path: str) -> bytes:
    return read_bytes(path, MAX_SIZE)


def _site_sources() -> Iterator[tuple[str, bytes]]:
    for path in site_files():
        try:
            yield path, _read(path)
        except FileNotFoundError:
            if os.path.islink(path):
                raise  # Any other was removed since the listing, as by the end of an audit.


def load_config(paths: Sequence[str] | None = None) -> Config:
    sources = list(_site_sources()) if paths is None else [(p, _read(p)) for p in paths]
    if not sources:
        return Config()

    def parse() -> tuple[dict[str, Any], list[str]]:
        from hpc_hook.config.reader import read_sources

        return read_sources(sources)

    return Config(*cached("config", sources, parse))
