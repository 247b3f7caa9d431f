"""Reading stored reports back."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterator
from typing import Any

from hpc_hook import jsontext, state
from hpc_hook.documents import Document, validate
from hpc_hook.errors import InputError
from hpc_hook.linux.files import read_descriptor
from hpc_hook.linux.ids import this_process
from hpc_hook.reports import MAX_SIZE, REPORT_VERSION

_TEXT = {"type": "string"}


def _record(**fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "required": list(fields), "properties": fields}


_FINDING = _record(
    **dict.fromkeys(("id", "message", "remedy"), _TEXT),
    severity={"enum": ["info", "warning", "error"]},
    evidence={"type": "array", "items": _TEXT},
    repaired={"type": "boolean"},
)
# Root reads what users have written, so the form is checked.
SCHEMA = _record(
    version={"enum": [REPORT_VERSION]},
    **dict.fromkeys(("id", "node", "hook", "engine", "container", "job", "step", "user"), _TEXT),
    time={"type": "integer", "minimum": 0, "maximum": 2**36},
    uid={"type": "integer"},
    dry_run={"type": "boolean"},
    refused={"type": "boolean"},
    findings={"type": "array", "items": _FINDING},
    edits={"type": "array", "items": _record(kind=_TEXT, reason=_TEXT)},
)


def report_paths(configured: str | None) -> list[str]:
    """The caller's reports, or everyone's for root; oldest first. Also those from before a move."""
    uid = this_process().host_uid
    folders = {glob.escape(state.folder_of(uid, base)) for base in (None, configured)}
    if uid == 0:
        bases = {state.USERS_FOLDER, configured or state.USERS_FOLDER}
        folders |= {f"{glob.escape(base)}/{state.USER_PREFIX}*" for base in bases}
    paths = {path for folder in folders for path in glob.glob(f"{folder}/reports/*/*.json")}
    return sorted(paths, key=os.path.basename)


def read_report(path: str) -> dict[str, Any]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    with open(descriptor, "rb"):
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise InputError(f"{path}: not a file")
        report: dict[str, Any] = jsontext.loads(read_descriptor(descriptor, MAX_SIZE, path), path)
    validate(Document(report, path), SCHEMA)
    for edit in report["edits"]:
        if edit["kind"] == "remove-hook" and isinstance(edit.get("hook"), dict):
            edit["hook"].pop("env", None)  # An earlier release stored the engine's environment.
    return report


def read_reports(paths: list[str], unreadable: list[str]) -> Iterator[dict[str, Any]]:
    for path in paths:
        try:
            yield read_report(path)
        except FileNotFoundError:
            pass  # A start has pruned it.
        except (InputError, OSError) as error:
            unreadable.append(str(error))
