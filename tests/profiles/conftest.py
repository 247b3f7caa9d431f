import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/rules/profiles.md"


@pytest.fixture(scope="session")
def manuals_config():
    """The three profiles of the manual."""
    return re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.S)[1]
