"""The dry runs that the manual shows give that output."""

import re
from pathlib import Path

from lab.driver import CUDA_ENV
from lab.twins import gpu_stack

CHECKOUT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```console\n\$ (hpc-hook plan -- .*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def pattern(shown):
    """A line `...` stands for any lines, and a number, which is the machine's, for any number."""
    parts = (re.sub(r"\d+", r"\\d+", re.escape(part)) for part in shown.split("...\n"))
    return r"(?:.*\n)*".join(parts)


def test_the_manuals_dry_runs_print_what_it_shows(node):
    gpu_stack(node)
    node.add_stock_podman_hook()
    node.import_gpu_image("podman", "cuda", user=True, env=CUDA_ENV)
    node.start_slurm(gpus=8)
    pages = "".join((CHECKOUT / name).read_text() for name in ("README.md", "docs/plan.md"))
    examples = EXAMPLE.findall(pages)
    assert examples
    for line, shown in examples:
        output = node.must(line, user=True)
        assert re.fullmatch(pattern(shown), output), output
