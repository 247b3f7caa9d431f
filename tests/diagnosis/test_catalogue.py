import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from hpc_hook.diagnosis.catalogue import (
    cause_modules,
    causes_by_family,
    causes_by_id,
    checks,
    meanings,
)
from hpc_hook.diagnosis.index import KEY
from hpc_hook.diagnosis.phrases import phrases_of
from hpc_hook.findings import Cause

ROOT = Path(__file__).parents[2]
MODULES = cause_modules()
SIGNATURES, CLUES = meanings()
CONSTANTS = [(n, c) for m in MODULES for n, c in vars(m).items() if isinstance(c, Cause)]
PHRASES = [
    phrase
    for meaning in [*SIGNATURES, *CLUES]
    for wording in meaning.wordings
    for phrase in phrases_of(wording, KEY)
]


def test_ids_are_unique():
    assert [id for id, uses in Counter(c.id for _, c in CONSTANTS).items() if uses > 1] == []


def test_every_family_has_its_own_title():
    assert len(causes_by_family()) == len(MODULES)


def test_a_constant_is_named_after_its_id():
    assert [name for name, c in CONSTANTS if name != c.id.upper().replace("-", "_")] == []


def test_every_remedy_says_who_can_act():
    assert [c.id for _, c in CONSTANTS if not re.match(r"\((admin|user)\) ", c.remedy)] == []


def test_signatures_name_known_causes():
    assert {id for signature in SIGNATURES for id in signature.causes} <= set(causes_by_id())


def test_every_cause_that_a_log_only_suggests_has_its_check():
    suggested = {id for each in SIGNATURES for id in each.causes[int(each.certain) :]}
    assert suggested - set(checks()) == set()
    assert set(checks()) <= set(causes_by_id())


def test_clues_shift_only_causes_that_a_signature_can_bring_up():
    brought_up = {id for signature in SIGNATURES for id in signature.causes}
    assert {id for clue in CLUES for id in clue.shifts} <= brought_up


def test_every_wording_compiles_and_begins_with_plain_text():
    assert [p.wording for p in PHRASES if not p.lead or p.pattern.match(b"")] == []


def test_hardly_any_wording_needs_a_pass_of_its_own():
    assert len([phrase.wording for phrase in PHRASES if len(phrase.lead) < KEY]) <= 3


def test_the_page_of_causes_is_what_the_generator_gives():
    page = subprocess.check_output([sys.executable, ROOT / "tools/causes_page.py"], text=True)
    stored = (ROOT / "docs/causes.md").read_text()
    assert stored == page, "run: python tools/causes_page.py > docs/causes.md"
