"""Reading stored reports back."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterator
from typing import Any

from hpc_hook.base import jsontext
from hpc_hook.base.documents import Document, validate
from hpc_hook.base.errors import InputError
from hpc_hook.base.schemas import FLAG, NUMBER, TEXT, Schema, list_of, record
from hpc_hook.host import state
from hpc_hook.linux.files import read_descriptor
from hpc_hook.linux.ids import this_process
from hpc_hook.reports import MAX_SIZE, REPORT_VERSION


def _whole(**fields: Schema) -> Schema:
    return record(*fields, **fields)


_FINDING = _whole(
    **dict.fromkeys(("id", "message", "remedy"), TEXT),
    severity={"enum": ["info", "warning", "error"]},
    evidence=list_of(TEXT),
    repaired=FLAG,
)
# Root reads what users have written, so the form is checked.
SCHEMA = _whole(
    version={"enum": [REPORT_VERSION]},
    **dict.fromkeys(("id", "node", "hook", "engine", "container", "job", "step", "user"), TEXT),
    time={"type": "integer", "minimum": 0, "maximum": 2**36},
    uid=NUMBER,
    dry_run=FLAG,
    refused=FLAG,
    findings=list_of(_FINDING),
    edits=list_of(_whole(kind=TEXT, reason=TEXT)),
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
