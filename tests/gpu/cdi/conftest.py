import pytest

from hpc_hook.rules.gpu.cdi import facts as cdi


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Stand-ins for /etc/cdi and /var/run/cdi."""
    made = tmp_path / "etc", tmp_path / "run"
    for folder in made:
        folder.mkdir()
    monkeypatch.setattr(cdi, "FOLDERS", tuple(map(str, made)))
    return made
