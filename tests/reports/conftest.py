import re

import pytest

from lab import CHECKOUT

_VARYING = re.compile(r"\d{8}-\d{6}-[\w-]+|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|(?<=\.out):\d+| +")


class Page:
    """The blocks of a page of the manual, to be run as they are written."""

    def __init__(self, name):
        self.text = (CHECKOUT / "docs" / name).read_text()

    def blocks(self, heading=""):
        section = self.text.partition(f"\n## {heading}\n")[2] if heading else self.text
        found = re.findall(r"```(sh|console)\n(.*?)```", section.split("\n## ")[0], re.S)
        assert found, heading
        return found

    def follow(self, node, heading="", job="4711", **options):
        """Run a section's blocks. What a `console` block shows has to be what is printed."""
        printed = ""
        for kind, block in self.blocks(heading):
            line, _, shown = block.partition("\n") if kind == "console" else (block, "", None)
            output = node.must(f"set -e\n{line.removeprefix('$ ').replace('4711', job)}", **options)
            if shown is not None:
                expected = _VARYING.sub(" ", shown.replace("4711", job))
                assert _VARYING.sub(" ", output) == expected, output
            printed += output
        return printed


@pytest.fixture
def page():
    return Page
