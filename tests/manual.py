"""The commands and output that the manual shows."""

import re


def console_blocks(page):
    """Each `console` block's command, and the output shown for it."""
    return re.findall(r"^```console\n\$ (.*?)\n(.*?)^```", page.read_text(), re.M | re.S)


def pattern_of(shown):
    """A line `...` stands for any lines, and a number, which is the machine's, for any number."""
    parts = (re.sub(r"\d+", r"\\d+", re.escape(part)) for part in shown.split("...\n"))
    return r"(?:.*\n)*".join(parts)
