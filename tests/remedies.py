"""Provoke a failure, see its cause named, follow the printed remedy, and run the job again."""

import contextlib
import json
import re
from typing import NamedTuple, Optional

import pytest

from hpc_hook.diagnosis.explain import explain_text
from hpc_hook.findings import describe, from_plain
from lab.sandbox import HERE, IMAGE, PYTHON

OUTPUT = "output"
DOCTOR = "hpc-hook doctor"
REPORT = "hpc-hook report --json"
ROOTFS = "/srv/rootfs"
HOOKED = "RUNTIME=hpc-hook-runtime HPC_HOOK=on"
LAYERS = """\
set -e
mount -t tmpfs lab /mnt
for folder in {folders}; do
    mkdir -p /mnt/upper$folder /mnt/work$folder
    layers=lowerdir=$folder,upperdir=/mnt/upper$folder,workdir=/mnt/work$folder
    mount -t overlay -o $layers lab $folder
done
touch /mnt/ready
exec sleep inf
"""


class Case(NamedTuple):
    """A job's line, and the words of the remedy that mend it. `{}` is where they go."""

    cause: str  # Several, with spaces between them, if the same words mend them all.
    line: str
    words: str
    instead: Optional[str] = None  # What takes the place of `{}`, if not these words themselves.
    before: str = ""  # What stands there in the first run.
    command: str = ""  # What root does to follow the remedy.
    fault: str = ""  # What root does to lay the fault.
    undo: str = ""  # What root does afterwards, where the remedy leaves a trace.
    user: bool = True
    # Who names the cause: `explain` on the job's log, the hook in its OUTPUT, or this command.
    named_by: str = "explain"
    # False: the job runs from the start, and the remedy ends a finding. None: releases differ.
    fails: Optional[bool] = True


def each(cases):
    """Run a test with each of these cases, which makes their causes count as covered."""
    return pytest.mark.parametrize("case", cases, ids=[case.cause.split()[0] for case in cases])


def as_root(cause, words, line="job {}", **more):
    """A case that root runs, by default with the command `job`."""
    return Case(cause, line, words, user=False, **more)


def add_job_command(node, image=IMAGE, line="true", env=(), hooks=()):
    """Put tests/lab/job.py on the node's PATH, with a copy of the image at ROOTFS."""
    node.must(f"cp -a {image} {ROOTFS} && cd /srv && runc spec && mv config.json job.json")
    spec = json.loads(node.read("/srv/job.json"))
    spec["process"].update(terminal=False, args=["sh", "-c", line], env=["PATH=/usr/bin", *env])
    spec["root"] = {"path": ROOTFS}
    spec["linux"]["resources"] = {"devices": [{"allow": True, "access": "rwm"}]}
    spec["hooks"] = {"prestart": list(hooks)}
    node.write("/srv/job.json", json.dumps(spec))
    node.write("/usr/bin/job", f"#!{PYTHON} -IS\n{(HERE / 'job.py').read_text()}", 0o755)


def follows(*causes):
    """Count these causes as covered by a test that takes more steps than a `Case` has."""

    def mark(test):
        test.causes = causes
        return test

    return mark


def explained(cause, log):
    """The remedy of a cause that `explain` gives first or second, with no other as certain."""
    findings = explain_text(log)
    assert cause in [finding.id for finding in findings[:2]], log
    assert {f.id for f in findings if f.confidence == "certain"} <= {cause}, log
    return next(finding.remedy for finding in findings if finding.id == cause)


def printed(cause, text):
    """The remedy that the hook printed for a cause, or None."""
    found = re.search(rf"\[{cause}\]\n(?: .*\n)*? +remedy: +(.*)", text)
    return found and found[1]


def follow(node, case, host="n1"):
    """Take a case through its steps."""

    def start(filling):
        how = {"user": case.user, "host": host, "fallback": case.cause == "hook-failed"}
        job = node.run(case.line.replace("{}", filling), **how)
        if case.named_by in ("explain", OUTPUT):
            return job, job.stdout
        said = node.run(case.named_by, **how).stdout
        if case.named_by == REPORT:
            findings = from_plain(json.loads(said)["reports"][-1]["findings"])
            said = "\n".join(map(describe, findings))
        return job, said

    mended = case.words if case.instead is None else case.instead
    try:
        if case.fault:
            node.must(case.fault, host=host)
        job, said = start(case.before)
        assert case.fails in (None, bool(job.returncode)), job.stdout
        for cause in case.cause.split():
            remedy = (explained if case.named_by == "explain" else printed)(cause, said)
            assert case.words in (remedy or ""), said
        if case.command:
            node.must(case.command.replace("{}", mended), host=host)
        job, said = start(mended)
        assert job.returncode == 0, job.stdout
        if case.named_by == "explain":
            said = "\n".join(map(describe, explain_text(said)))
        assert not any(printed(cause, said) for cause in case.cause.split()), said
    finally:
        if case.undo:
            node.must(case.undo, host=host)


@contextlib.contextmanager
def scratch(node, *folders):
    """A `host` with mounts of its own, whose changes to these folders end with it."""
    holder = node.spawn("exec unshare -m bash", stdin=LAYERS.format(folders=" ".join(folders)))
    try:
        ready = f"until [ -e /proc/{holder.pid}/root/mnt/ready ]; do sleep 0.005; done"
        assert node.run(ready, timeout=20).returncode == 0, holder.output()
        node.hosts["scratch"] = ["nsenter", f"-t{holder.pid}", "-m"]
        yield "scratch"
    finally:
        node.hosts.pop("scratch", None)
        holder.stop()
