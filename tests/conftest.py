from pathlib import Path

import pytest
from hypothesis import settings

from node.work.threads import use_one_thread

# Tests already run side by side, and a library's idle threads spin on the cores that others need.
use_one_thread()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which lies beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test data in ../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    """The environment in which `coread` has the `volume`, `unruly` and `follow` pipelines."""
    from tests.support.toy import install_toys

    return install_toys(tmp_path_factory.mktemp("toys"))
