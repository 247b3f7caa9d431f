"""The form of a CDI spec, versions 0.3.0 to 1.1.0, as a JSON schema."""

from __future__ import annotations

from hpc_hook.base.schemas import FLAG, Schema, list_of, record

VERSIONS = ["0.3.0", "0.4.0", "0.5.0", "0.6.0", "0.7.0", "0.8.0", "1.0.0", "1.1.0"]
STAGES = ["prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop"]
_KIND_PART = "[A-Za-z]([A-Za-z0-9_.-]*[A-Za-z0-9])?"


def _record(*required: str, **fields: Schema) -> Schema:
    # Strict, as the engines are: a misspelt `mounts` would give a container without its driver.
    return {**record(*required, **fields), "additionalProperties": False}


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": rf"^{pattern}\Z"}


_TEXT = _text(r"[^\x00]*")
_WORD = _text(r"[^\x00]+")
_PATH = _text(r"/[^\x00]*")
_NUMBER = {"type": "integer", "minimum": 0, "maximum": 2**32 - 1}
_ENV = list_of(_text(r"[^=\x00]+=[^\x00]*"))
_ANNOTATIONS = {"type": "object"}

_NODE = _record(
    "path",
    path=_PATH,
    hostPath=_TEXT,
    type={"enum": ["", "b", "c", "u", "p"]},
    permissions=_text("([rwm]*|none)"),
    **dict.fromkeys(("major", "minor", "fileMode", "uid", "gid"), _NUMBER),
)
_MOUNT = _record(
    "hostPath",
    "containerPath",
    hostPath=_WORD,
    containerPath=_WORD,
    type=_TEXT,
    options=list_of(_TEXT),
)
_HOOK = _record(
    "hookName",
    "path",
    hookName={"enum": STAGES},
    path=_PATH,
    args=list_of(_TEXT),
    env=_ENV,
    timeout={"type": "integer", "minimum": 1},
)
_INTEL_RDT = _record(
    schemata=list_of(_TEXT),
    **dict.fromkeys(("closID", "l3CacheSchema", "memBwSchema"), _TEXT),
    **dict.fromkeys(("enableMonitoring", "enableCMT", "enableMBM"), FLAG),
)
_EDITS = _record(
    env=_ENV,
    deviceNodes=list_of(_NODE),
    mounts=list_of(_MOUNT),
    hooks=list_of(_HOOK),
    additionalGids=list_of(_NUMBER),
    intelRdt=_INTEL_RDT,
    netDevices=list_of(_record("hostInterfaceName", "name", hostInterfaceName=_WORD, name=_WORD)),
)
_DEVICE = _record(
    "name",
    "containerEdits",
    name=_text("[A-Za-z0-9]([A-Za-z0-9_.:-]*[A-Za-z0-9])?"),
    annotations=_ANNOTATIONS,
    containerEdits=_EDITS,
)
SPEC = _record(
    "cdiVersion",
    "kind",
    "devices",
    cdiVersion={"enum": VERSIONS},
    kind=_text(f"{_KIND_PART}/{_KIND_PART}"),
    annotations=_ANNOTATIONS,
    devices={**list_of(_DEVICE), "minItems": 1},
    containerEdits=_EDITS,
)
