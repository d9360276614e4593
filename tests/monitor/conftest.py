import pytest

from node.admin import accounts
from tests.support.monitor import monitoring


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    """Only in this process; a service that a test starts hashes at the real cost."""
    monkeypatch.setattr(accounts, "_SCRYPT_COST", (16, 1, 1))
    monkeypatch.setattr(accounts, "_NOBODY", "scrypt$16$1$1$00$00")


@pytest.fixture
def monitor(tmp_path):
    with monitoring(tmp_path) as running:
        yield running
