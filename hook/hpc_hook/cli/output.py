"""How every command prints findings and turns them into an exit status."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Sequence

from hpc_hook.findings import Finding, describe

JSON_VERSION = 1


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return sys.stdout.isatty()


def print_json(findings: Sequence[Finding], **fields: object) -> None:
    document = {"version": JSON_VERSION, "findings": [f.to_json() for f in findings], **fields}
    print(json.dumps(document, indent=2))


def print_findings(findings: Sequence[Finding]) -> None:
    for finding in findings:
        print(describe(finding, wants_colour()))


def exit_status(findings: Sequence[Finding]) -> int:
    return int(any(finding.severity == "error" for finding in findings))
