"""The record of one start: a stored report, and one line in syslog."""

from __future__ import annotations

import _thread
import os
import syslog
import time

from hpc_hook import VERSION
from hpc_hook.base import jsontext
from hpc_hook.base.errors import InputError
from hpc_hook.base.hints import Any, Callable, Sequence
from hpc_hook.base.text import printable
from hpc_hook.findings import Finding, to_plain
from hpc_hook.host import state
from hpc_hook.job.slurm import Step
from hpc_hook.linux.errands import attempt
from hpc_hook.linux.files import MIB, read_descriptor, write_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hpc_hook.config import Config
    from hpc_hook.plan import Plan

REPORT_VERSION = 1
MAX_SIZE = MIB // 4
_MAX_WORD, _MAX_EVIDENCE = 128, 500
_PRIORITIES = {"error": syslog.LOG_ERR, "warning": syslog.LOG_WARNING, "info": syslog.LOG_INFO}


class Report:
    """`fields` is the stored format. `folder` and `keep` are the site's settings."""

    def __init__(self, fields: dict[str, Any], folder: str | None, keep: int) -> None:
        self.fields = fields
        self.folder = folder
        self.keep = keep

    def add(self, findings: Sequence[Finding], refused: bool = False) -> None:
        self.fields["findings"] += to_plain(findings)
        self.fields["refused"] |= refused

    def handover(self) -> dict[str, Any]:
        """Enough for a later step to go on with this report. It shows in `ps`, so no details."""
        findings = [_brief(finding, "id", "severity") for finding in self.fields["findings"]]
        fields = {**self.fields, "findings": findings, "edits": []}
        return {"fields": fields, "folder": self.folder, "keep": self.keep}

    def publish(self, store: bool, log: bool, later: Sequence[Finding] | None = None) -> None:
        """Store and log it, without waiting for a folder or a syslog that hangs.

        `later` are the findings of a step that has only the hand-over's brief copy.
        """
        if not (store or log):
            return
        self.add(later or ())
        line = self.line()

        def keep() -> None:
            if later is not None:
                refused = self.fields["refused"]
                self._reload()
                self.add(later, refused)
            self._store()

        def record() -> None:
            # Side by side, as either may hang.
            sent = _in_thread(lambda: send_to_syslog(*line)) if log and store else None
            if store:
                keep()
            else:
                send_to_syslog(*line)
            if sent:
                sent.acquire()

        attempt(record)

    def _reload(self) -> None:
        """Take the details back from the stored copy. Without one, nothing is stored again."""
        try:
            descriptor = os.open(self._name(), os.O_RDONLY, dir_fd=self._open_folder())
            self.fields = jsontext.loads(read_descriptor(descriptor, MAX_SIZE, "report"), "report")
        except (OSError, InputError):
            self.keep = 0

    def _store(self) -> None:
        if not self.keep:
            return
        try:
            folder = self._open_folder()
            # A draft, which another start may be writing, is as old as the report it becomes.
            others = sorted(set(os.listdir(folder)) - {self._name()}, key=lambda n: n.lstrip("."))
            for name in others[: max(0, len(others) + 1 - self.keep)]:
                _remove(name, folder)
            write_atomically(self._name(), self._bounded(), 0o600, folder)
        except OSError:
            pass  # A full or unwritable folder stops nothing, and syslog still has the line.

    def line(self) -> tuple[str, str]:
        """The line for syslog, and its severity."""
        fields, findings = self.fields, self.fields["findings"]
        keys = ("job", "step", "user", "uid", "engine", "container")
        words = {key: fields[key] for key in keys} | {
            "version": fields["hook"],
            "outcome": outcome(fields),
            "findings": ",".join(dict.fromkeys(finding["id"] for finding in findings)),
            "report": fields["id"],
        }
        line = " ".join(f"{key}={_word(str(value)) or '-'}" for key, value in words.items())
        return line, min((f["severity"] for f in findings), default="info", key=_rank)

    def _name(self) -> str:
        return f"{self.fields['id']}.json"

    def _open_folder(self) -> int:
        # A folder for each node, so that nodes that share a filesystem prune only their own.
        own = state.open_private(state.folder_of(self.fields["uid"], self.folder))
        return state.open_private(self.fields["node"], state.open_private("reports", own))

    def _bounded(self) -> bytes:
        data = jsontext.dumps(self.fields)
        if len(data) <= MAX_SIZE:
            return data
        edits = [
            {"kind": edit["kind"], "reason": edit["reason"][:_MAX_WORD]}
            for edit in self.fields["edits"][:200]
        ]
        findings = [
            {**finding, "evidence": [line[:_MAX_EVIDENCE] for line in finding["evidence"][:3]]}
            for finding in self.fields["findings"][-25:]
        ]
        return jsontext.dumps({**self.fields, "findings": findings, "edits": edits, "cut": True})


def begin(plan: Plan, config: Config, container_id: str) -> Report:
    container, now = plan.edited, time.time()
    step, launcher = Step(container.launcher), container.launcher
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    names = {
        "container": container_id,
        "job": step.job,
        "step": step.step,
        # The launcher's word for it: looking the uid up could wait for a directory server.
        "user": launcher.get("SLURM_JOB_USER") or launcher.get("USER", ""),
    }
    fields = {
        "version": REPORT_VERSION,
        "id": f"{stamp}-{int(now % 1 * 1000):03}{os.urandom(2).hex()}",
        "time": int(now),
        "node": os.uname().nodename,
        "hook": VERSION,
        "engine": container.engine.name,
        "uid": container.caller.host_uid,
        **{key: value[:_MAX_WORD] for key, value in names.items()},
        "dry_run": plan.dry_run,
        "refused": bool(plan.refusals) and not plan.dry_run,
        "findings": to_plain(plan.findings),
        "edits": [edit.to_json() for edit in plan.edits],
        "measured": plan.measured,
    }
    return Report(fields, config.reports["folder"], config.reports["keep"])


def outcome(fields: dict[str, Any]) -> str:
    return "audit" if fields["dry_run"] else "refused" if fields["refused"] else "started"


def send_to_syslog(line: str, severity: str) -> None:
    syslog.openlog("hpc-hook", syslog.LOG_PID, syslog.LOG_USER)
    syslog.syslog(_PRIORITIES[severity], printable(line))


def _in_thread(work: Callable[[], None]) -> _thread.LockType:
    """Start `work`, and return a lock that is free once it is done."""
    done = _thread.allocate_lock()

    def run() -> None:
        try:
            work()
        finally:
            done.release()

    done.acquire()
    _thread.start_new_thread(run, ())
    return done


def _rank(severity: str) -> int:
    return _PRIORITIES[severity]


def _word(value: str) -> str:
    """A value that cannot pass for another field."""
    return value.replace(" ", "\\x20").replace("=", "\\x3d")


def _brief(entry: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: entry[key] for key in keys}


def _remove(name: str, folder: int) -> None:
    try:
        os.unlink(name, dir_fd=folder)
    except FileNotFoundError:
        pass  # Another start pruned it first.
