"""A dry run of `srun`, with pyxis or with an engine as its command.

The step really runs, with the user's options, but its command is replaced: by `true` under pyxis,
whose start the hook then fails, and otherwise by a dry run of the engine in each task.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence

from hpc_hook.dryrun.running import no_answer, not_run, run
from hpc_hook.engines import PACKAGE, PLAN_VARIABLE, answer

# By the shortest spelling that srun could take for each.
_HARMS = {
    "--container-n": "--container-name would leave a container",
    "--container-s": "--container-save would overwrite an image",
    "--mul": "--multi-prog would choose the programs",
    "--bc": "--bcast would copy a program to the nodes",
}
_KEEPS = re.compile("(PYXIS_|.*_pyxis_)container_(name|save)", re.IGNORECASE)
# These come last, and so win. The user's output files stay untouched, and each node gets to answer.
_OURS = ("--label", "--input=none", "--output=all", "--error=all", "--kill-on-bad-exit=0")
_DROPPED = ("--", "--pty", "--container-entrypoint")  # They clash with ours, and shape no plan.
_MAIN = (
    "import sys; sys.path.append(sys.argv.pop(1)); import hpc_hook.cli.main as c; exit(c.main())"
)


def ask(words: Sequence[str], with_diff: bool) -> list[answer.Answer]:
    """Run the step as far as the hook, and take the plan of each container, in the tasks' order."""
    start = _place_of_command(words)
    options, command = [word for word in words[1:start] if word not in _DROPPED], words[start:]
    _refuse_harm(options, command)
    names_image = any(word.startswith("--container-i") for word in options)
    is_pyxis = names_image or bool(os.environ.get("PYXIS_CONTAINER_IMAGE"))
    if is_pyxis:
        task = ["--no-container-entrypoint", "true"]
    elif os.path.basename(command[0]) in ("podman", "docker", "enroot"):
        python = [sys.executable, "-I", "-c", _MAIN, os.path.dirname(PACKAGE)]
        task = [*python, "plan", *["--diff"] * with_diff, "--", *command]
    else:
        raise not_run("srun needs --container-image, or podman, docker or enroot as its command")
    if sys.stderr.isatty():
        print("hpc-hook: waiting for Slurm, as the job would", file=sys.stderr)
    request = answer.WITH_DIFF if with_diff else answer.WITHOUT_DIFF
    status, output = run(
        [words[0], *options, *_OURS, *task], {**os.environ, PLAN_VARIABLE: request}
    )
    if is_pyxis and status == 0:
        raise no_answer("srun", output, "the hook is off there, or needs `hpc-hook install enroot`")
    return _answers(output, one_for_each_task=not is_pyxis)


def _place_of_command(words: Sequence[str]) -> int:
    """Ask srun where its options end: it prints its version only if none before lacks a value."""
    for place in range(1, len(words)):
        if words[place] == "--" and words[place + 1 :]:
            return place + 1
        if not words[place].startswith("-"):
            status, output = run([words[0], "--test-only", *words[1:place], "--version"])
            if status == 0 and re.search(r"^slurm\S* \d", output, re.MULTILINE):
                return place
            if not words[place - 1].startswith("-"):  # Then it is no option's value either.
                raise not_run(f"srun does not take these options: {output.strip()[-300:]}")
    raise not_run("srun has no command, or does not take these options")


def _refuse_harm(options: Sequence[str], command: Sequence[str]) -> None:
    harms = [harm for start, harm in _HARMS.items() if any(w.startswith(start) for w in options)]
    harms += [f"{name} would keep a container" for name in os.environ if _KEEPS.fullmatch(name)]
    if harms:
        raise not_run(f"{harms[0]}; leave it out for the dry run")
    if any(word.partition("=")[0] == "--container" for word in options):
        raise not_run("for Slurm's own --container, run `hpc-hook plan BUNDLE`")
    if ":" in (*options, *command):
        raise not_run("plan each component of a heterogeneous step on its own")


def _answers(output: str, one_for_each_task: bool) -> list[answer.Answer]:
    lines: dict[int, list[str]] = {}
    for task, line in re.findall(r"^ *(\d+): (.*)", output, re.MULTILINE):
        lines.setdefault(int(task), []).append(line)
    found = {task: answer.decode("".join(lines[task])) for task in sorted(lines)}
    silent = [line for task in found if found[task] is None for line in lines[task]]
    if not any(found.values()):
        raise no_answer("srun", output)
    if silent and one_for_each_task:
        raise no_answer("a task", "\n".join(silent))
    return [{**one, "task": task} for task, one in found.items() if one]
