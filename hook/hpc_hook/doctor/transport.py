"""Snapshots as lines that get through `srun`, and back.

Slurm forwards a task's output in pieces of at most 1,024 bytes, and mixes the pieces of different
tasks. So in a step of several tasks a snapshot is packed into parts, each a short line of JSON.
"""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

from hpc_hook.doctor.snapshot import SNAPSHOT_VERSION
from hpc_hook.linux.files import MIB

MAX_SNAPSHOT = 16 * MIB
_PART = 640  # With its fields and the longest node name, a line stays under 1,000 bytes.
# What `srun --label` and pdsh put before a line.
_LABEL = re.compile(r" *([\w.-]+(?: \d+)?): ")
_START = '{"version"'
_NODE = re.compile(r'"node": ?"([\w.-]+)"')


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def as_lines(snapshot: dict[str, Any], shared_output: bool) -> list[str]:
    if not shared_output:
        return [_compact(snapshot)]
    packed = base64.b64encode(zlib.compress(_compact(snapshot).encode(), 9))
    pieces = [packed[start : start + _PART].decode() for start in range(0, len(packed), _PART)]
    head = {"version": SNAPSHOT_VERSION, "node": snapshot["node"], "id": zlib.crc32(packed)}
    numbered = enumerate(pieces, 1)
    return [_compact({**head, "part": n, "parts": len(pieces), "data": p}) for n, p in numbered]


class Reader:
    """Collects the snapshots in some files, and a message for each one that is not whole."""

    def __init__(self) -> None:
        self.faults: list[str] = []

    def read(self, data: bytes, source: str) -> Iterator[Any]:
        text = data.decode("utf-8-sig", "replace")
        whole = _parse(text)  # Such as one that jq has laid out.
        known = len(self.faults)
        documents = list(self._documents(text, source)) if whole is None else [whole]
        if not documents and len(self.faults) == known:
            self.faults.append(f"{source}: no snapshot; `hpc-hook doctor --snapshot` writes one")
        parts: dict[tuple[str, str], dict[Any, Any]] = {}
        for document in documents:
            if "part" in document:
                key = str(document.get("node")), str(document.get("id"))
                parts.setdefault(key, {})[str(document["part"])] = document
            else:
                yield document
        for (node, _), pieces in parts.items():
            if snapshot := _unpack(pieces):
                yield snapshot
            else:
                self.faults.append(f"{source}: parts of {node}'s snapshot are missing or damaged")

    def _documents(self, text: str, source: str) -> Iterator[dict[str, Any]]:
        """Other lines, such as srun's own messages, are passed over."""
        begun: dict[str, tuple[int, list[str]]] = {}
        for number, line in enumerate(text.splitlines(), 1):
            label = _LABEL.match(line)
            sender, rest = (label[1], line[label.end() :]) if label else ("", line)
            if sender in begun and (not label or rest.startswith(_START)):
                self._torn(source, *begun.pop(sender))
            if sender not in begun and rest.startswith("{"):
                begun[sender] = number, []
            if sender in begun:
                # With a label, srun ends each piece of a long line as a line of its own.
                begun[sender][1].append(rest)
                if rest.rstrip().endswith("}") and (found := _parse("".join(begun[sender][1]))):
                    del begun[sender]
                    yield found
        for number, pieces in begun.values():
            self._torn(source, number, pieces)

    def _torn(self, source: str, number: int, pieces: list[str]) -> None:
        nodes = ", ".join(dict.fromkeys(_NODE.findall("".join(pieces)))) or "a node"
        reason = "is cut short, or mixed with other output"
        self.faults.append(f"{source}: line {number}: the snapshot of {nodes} {reason}")


def _parse(text: str | bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _unpack(pieces: dict[Any, Any]) -> dict[str, Any] | None:
    try:
        packed = "".join(pieces[str(number + 1)]["data"] for number in range(len(pieces)))
        unpacker = zlib.decompressobj()
        text = unpacker.decompress(base64.b64decode(packed), MAX_SNAPSHOT)
    except (LookupError, TypeError, ValueError, zlib.error):
        return None
    return _parse(text) if unpacker.eof else None
