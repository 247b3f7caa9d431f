"""Every known cause and wording, gathered from the rules and from this folder."""

from __future__ import annotations

import pkgutil
from types import ModuleType

from hpc_hook import rules
from hpc_hook.diagnosis import (
    causes,
    confirmations,
    signatures,
    signatures_command,
    signatures_engine,
    signatures_image,
    signatures_privileges,
    signatures_stage,
)
from hpc_hook.diagnosis.ordinary import ABORTED
from hpc_hook.diagnosis.signature import Clue, Signature
from hpc_hook.findings import Cause


def cause_modules() -> list[ModuleType]:
    """The modules that define causes. The start path imports single ones instead."""
    shared = (f"diagnosis.causes.{found.name}" for found in pkgutil.iter_modules(causes.__path__))
    return [*map(rules.module, (*shared, "preload.causes")), *rules.parts("causes")]


def meanings() -> tuple[list[Signature], list[Clue]]:
    """What programs print, and the lines that make a cause more or less likely."""
    shared = (
        signatures,
        signatures_engine,
        signatures_image,
        signatures_command,
        signatures_privileges,
        signatures_stage,
    )
    modules = [*shared, *rules.parts("signatures")]
    found = [signature for module in modules for signature in module.SIGNATURES]
    shifting = [clue for module in modules for clue in module.CLUES]
    conditions = [clue for each in found for clue in (each.beside, each.unless) if clue]
    return found, list(dict.fromkeys([*shifting, *conditions, ABORTED]))


def checks() -> dict[str, str]:
    """By cause, the check that settles whether a possible cause is the real one."""
    modules = [confirmations, *rules.parts("confirmations")]
    return {cause: check for module in modules for cause, check in module.CHECKS.items()}


def causes_by_family() -> dict[str, list[Cause]]:
    """Each family's title, with its causes in the order of their module."""
    return {_title(module): _causes(module) for module in cause_modules()}


def causes_by_id() -> dict[str, Cause]:
    return {cause.id: cause for family in causes_by_family().values() for cause in family}


def _title(module: ModuleType) -> str:
    return (module.__doc__ or module.__name__).splitlines()[0].rstrip(".")


def _causes(module: ModuleType) -> list[Cause]:
    return [value for value in vars(module).values() if isinstance(value, Cause)]
