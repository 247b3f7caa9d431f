"""`hpc-hook report`."""

from __future__ import annotations

import argparse
import sys
import time
from collections import Counter
from typing import Any

from hpc_hook.base.errors import InputError
from hpc_hook.base.text import paint, printable
from hpc_hook.cli import output
from hpc_hook.cli.edit_lines import print_edits
from hpc_hook.config import load_config
from hpc_hook.findings import from_plain, most_severe_first
from hpc_hook.reports import archive, outcome

Report = dict[str, Any]
_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="?", metavar="ID", help="the start of a report's id or of a container's"
    )
    parser.add_argument("--job", metavar="JOB[.STEP]", help="show the starts of this Slurm job")
    parser.add_argument("--summary", action="store_true", help="count findings and changes")
    output.add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    unreadable: list[str] = []
    stored = archive.read_reports(archive.report_paths(_configured_folder()), unreadable)
    reports = [report for report in stored if _matches(report, arguments.id, arguments.job)]
    for reason in unreadable:
        print(f"hpc-hook: warning: skipped {printable(reason)}", file=sys.stderr)
    chosen = arguments.id or arguments.job
    if chosen and not reports:
        raise InputError(f"no report for {chosen}; by default they are on the node that ran it")
    findings = most_severe_first(
        finding for report in reports for finding in from_plain(report["findings"])
    )
    if arguments.json and arguments.summary:
        output.print_json([], summary=_counts(reports))
    elif arguments.json:
        output.print_json(findings, reports=reports)
    elif arguments.summary:
        _print_summary(reports)
    elif chosen:
        _print_in_full(reports)
    else:
        _print_list(reports)
    return output.exit_status(findings) if chosen else 0


def _configured_folder() -> str | None:
    try:
        folder: str | None = load_config().reports["folder"]
    except (InputError, OSError) as error:
        print(f"hpc-hook: warning: {printable(str(error))}", file=sys.stderr)
        return None
    return folder


def _matches(report: Report, prefix: str | None, job: str | None) -> bool:
    if prefix and not (report["id"].startswith(prefix) or report["container"].startswith(prefix)):
        return False
    return job is None or job in (report["job"], _job(report))


def _job(report: Report) -> str:
    return ".".join(filter(None, (report["job"], report["step"])))


def _print_list(reports: list[Report]) -> None:
    if not reports:
        print("No reports: the hook has acted on no start of yours on this node.")
        return
    rows = [("ID", "ENGINE", "USER", "JOB", "OUTCOME", "EDITS", "FINDINGS")]
    for report in reports[-_LISTED:]:
        ids = ",".join(dict.fromkeys(finding["id"] for finding in report["findings"]))
        who = report["user"] or str(report["uid"])
        edits = str(len(report["edits"]))
        rows.append(
            (report["id"], report["engine"], who, _job(report), outcome(report), edits, ids)
        )
    cells = [[printable(cell) or "-" for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _print_in_full(reports: list[Report]) -> None:
    for number, report in enumerate(reports):
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(report["time"]))
        job = f", job {_job(report)}" if report["job"] else ""
        head = f"{report['id']}: {outcome(report)}, {when} on {report['node']}{job}"
        print("\n" * bool(number) + paint(printable(head), "bold", output.wants_colour()))
        print(printable(f"{report['engine']} container {report['container']}, uid {report['uid']}"))
        if report["dry_run"]:
            print("Nothing was changed or refused. This is what would have been:")
        try:
            print_edits(report["edits"])
        except (AttributeError, LookupError, TypeError) as error:
            raise InputError(f"report {report['id']}: an edit has the wrong form") from error
        print()
        output.print_findings(most_severe_first(from_plain(report["findings"])))


def _counts(reports: list[Report]) -> dict[str, dict[str, int]]:
    """The number of starts with each outcome, finding and kind of edit."""
    tallies = {
        "outcomes": Counter(map(outcome, reports)),
        "findings": Counter(i for r in reports for i in {f["id"] for f in r["findings"]}),
        "edits": Counter(k for r in reports for k in {e["kind"] for e in r["edits"]}),
    }
    return {
        title: dict(sorted(tally.items(), key=lambda item: (-item[1], item[0])))
        for title, tally in tallies.items()
    }


def _print_summary(reports: list[Report]) -> None:
    print(f"starts: {len(reports)}")
    for title, counts in _counts(reports).items():
        if counts:
            print(f"\n{title}:")
        for name, count in counts.items():
            print(f"{count:>7}  {printable(name)}")
