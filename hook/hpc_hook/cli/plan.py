"""`hpc-hook plan`: the dry run."""

from __future__ import annotations

import argparse
import difflib
import json
import os

from hpc_hook.base import jsontext
from hpc_hook.base.errors import InputError
from hpc_hook.base.text import paint, printable
from hpc_hook.cli import output
from hpc_hook.cli.edit_lines import print_edits
from hpc_hook.config import DISABLED, load_config
from hpc_hook.doctor import snapshot
from hpc_hook.engines import GUARD, START, enroot_preview, oci, oci_preview
from hpc_hook.findings import most_severe_first
from hpc_hook.host import Host
from hpc_hook.job.container import Container
from hpc_hook.linux.files import MIB, read_bytes
from hpc_hook.plan import Plan, make_plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "spec",
        nargs="?",
        metavar="SPEC",
        help="an OCI spec, a bundle's folder, or - for stdin (default: the current folder)",
    )
    what.add_argument("--enroot", metavar="ROOTFS", help="an enroot container's folder or name")
    parser.add_argument("--host", metavar="SNAPSHOT", help="plan for the node in this snapshot")
    parser.add_argument("--diff", action="store_true", help="show the spec before and after")
    output.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.enroot:
        container = enroot_preview.preview(arguments.enroot, dict(os.environ))
    else:
        container = oci_preview.preview(arguments.spec or ".", dict(os.environ))
    plan = _plan(container, arguments.host)
    findings = most_severe_first(plan.findings)
    edits = [edit.to_json() for edit in plan.edits]
    diff = _diff(container, plan) if arguments.diff else []
    if arguments.json:
        extra = {"diff": "\n".join(diff)} if arguments.diff else {}
        output.print_json(findings, edits=edits, acts=plan.acts, dry_run=plan.dry_run, **extra)
    else:
        print(paint(_headline(plan), "bold", output.wants_colour()))
        print_edits(edits)
        print("\n" if findings and edits else "", end="")
        output.print_findings(findings)
        _print_diff(diff)
    return output.exit_status(findings)


def _plan(container: Container, snapshot_path: str | None) -> Plan:
    if snapshot_path is None:
        return make_plan(container, Host(), load_config())
    document = jsontext.loads(read_bytes(snapshot_path, 16 * MIB), snapshot_path)
    host = snapshot.restore(document, snapshot_path)
    try:
        return make_plan(container, host, load_config())
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{snapshot_path}: a fact has the wrong form: {error!r}") from error


def _headline(plan: Plan) -> str:
    if not plan.acts:
        return "The hook leaves this container alone: no GPU, Slurm step or PMIx, or HPC_HOOK=off."
    if os.path.exists(DISABLED):
        return f"{DISABLED} turns the hook off. Without it, a start would get this plan."
    if plan.dry_run:
        return "Audit mode is on: a start reports this plan and changes nothing."
    if plan.refusals:
        return "A start would be refused."
    return "A start would make these changes." if plan.edits else "A start would change nothing."


def _diff(container: Container, plan: Plan) -> list[str]:
    after = plan.edited.spec
    if container.engine.spec_is_first_hand:
        after = oci.edited_spec(plan, [GUARD, "python3", START])
        for _, hook, handover in oci.own_hooks(after):
            hook.clear()  # Its paths are the installation's, and its argument is the plan again.
            hook.update(path="hpc-hook", goals=[goal["kind"] for goal in handover["goals"]])
    old, new = (json.dumps(spec, indent=2).split("\n") for spec in (container.spec, after))
    return list(difflib.unified_diff(old, new, "asked for", "started", lineterm=""))


def _print_diff(lines: list[str]) -> None:
    if lines:
        print()
    for line in map(printable, lines):
        print(paint(line, line[0], output.wants_colour()) if line[0] in "+-" else line)
