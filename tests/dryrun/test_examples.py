"""The dry runs that the manual shows give that output."""

import re
from pathlib import Path

from lab.driver import CUDA_ENV
from lab.twins import gpu_stack
from manual import console_blocks, pattern_of

CHECKOUT = Path(__file__).parents[2]


def test_the_manuals_dry_runs_print_what_it_shows(node):
    gpu_stack(node)
    node.add_stock_podman_hook()
    node.import_gpu_image("podman", "cuda", user=True, env=CUDA_ENV)
    node.start_slurm(gpus=8)
    pages = (CHECKOUT / name for name in ("README.md", "docs/plan.md"))
    examples = [block for page in pages for block in console_blocks(page) if "plan -- " in block[0]]
    assert examples
    for line, shown in examples:
        output = node.must(line, user=True)
        assert re.fullmatch(pattern_of(shown), output), output
