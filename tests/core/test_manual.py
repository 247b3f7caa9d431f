"""The manual and the examples match the product."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT
from types import ModuleType

import pytest

import builders as b
from hpc_hook import rules
from manual import console_blocks, pattern_of

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (p, *m) for p in PAGES for m in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", p.read_text())
    ]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        assert not anchor or anchor in anchors(target), (page.name, path, anchor)


@pytest.mark.parametrize("name", rules.NAMES)
def test_every_rule_has_a_page_and_every_key_is_in_the_manual(name):
    assert (CHECKOUT / f"docs/rules/{name}.md").exists()
    manual = "".join(page.read_text() for page in PAGES)
    assert [key for key in getattr(rules.load(name), "OPTIONS", {}) if key not in manual] == []


def examples_of_rules():
    return re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/add-a-rule.md").read_text(), re.S)


def test_the_example_rule_needs_one_file_and_one_list(monkeypatch):
    source = examples_of_rules()[0]
    rule = ModuleType("hpc_hook.rules.timezone")
    exec(source, vars(rule))
    monkeypatch.setitem(sys.modules, rule.__name__, rule)
    monkeypatch.setattr(rules, "NAMES", (*rules.NAMES, "timezone"))
    for container in (b.container(b.spec("HPC_HOOK=on")), b.enroot_container({"HPC_HOOK": "on"})):
        assert b.plan_of(container, timezone={"zone": "CET"}).edited.env["TZ"] == "CET"


def test_the_example_folder_gives_a_goal_a_check_and_a_fact(tmp_path):
    package = tmp_path / "hpc_hook"
    shutil.copytree(Path(rules.__file__).parents[1], package)
    (package / "rules/timezone").mkdir()
    for source in ["# __init__.py", *examples_of_rules()[1:]]:
        (package / "rules/timezone" / source.split()[1]).write_text(source)
    with (package / "rules/__init__.py").open("a") as listed:
        listed.write('NAMES += ("timezone",)\n')
        listed.write('GOALS["raise-niceness"] = "rules.timezone.goal_niceness"\n')
    plan = f"plan {CHECKOUT}/examples/job.json --host {CHECKOUT}/examples/node-8gpu.json"
    assert "raise-niceness" in shell(f"hpc-hook {plan}", tmp_path)
    assert '"timezone"' in shell("hpc-hook doctor --json", tmp_path)
    assert '"timezone.of_node"' in shell("hpc-hook doctor --snapshot", tmp_path)


def shell(line, folder):
    command = f'hpc_hook() {{ {sys.executable} -m hpc_hook "$@"; }}; '
    command += line.replace("hpc-hook ", "hpc_hook ")
    options = {"cwd": folder, "env": {"PATH": "/usr/bin:/bin"}, "text": True}
    return subprocess.run(command, shell=True, stdout=PIPE, stderr=STDOUT, **options).stdout


@pytest.mark.parametrize(("line", "shown"), console_blocks(CHECKOUT / "docs/tutorial.md"))
def test_the_tutorial_shows_real_output(tmp_path, line, shown):
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    output = shell(line, tmp_path)
    assert re.fullmatch(pattern_of(shown), output), output
