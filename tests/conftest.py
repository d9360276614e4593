import pytest
from hypothesis import settings

from node.work.threads import use_one_thread
from testbed import DATA

# Tests already run side by side, and a library's idle threads spin on the cores that others need.
use_one_thread()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Files that compute alternate with files that mostly wait, so that neither leaves a core idle.
SLOW_FILES = (
    "tests/test_install.py",
    "tests/service/test_faults.py",
    "tests/alt/test_site_model.py",
    "tests/service/test_unruly_jobs.py",
    "tests/skin/test_training.py",
    "tests/service/test_real_studies.py",
    "tests/habitat/test_training.py",
    "tests/monitor/test_browser.py",
    "tests/texture/test_against_pyradiomics.py",
    "tests/service/test_several_machines.py",
    "tests/texture/test_features_command.py",
    "tests/receive/test_durability.py",
    "tests/learning/test_bart.py",
    "tests/test_deploy.py",
)


def pytest_collection_modifyitems(items):
    """Slow files go first, or the last of them would run alone."""
    places = {name: place for place, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which lies beside the checkout."""
    if not DATA.is_dir():
        pytest.skip("the public test data in ../shared/data is absent")
    return DATA


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    """The environment in which `coread` has the `volume`, `unruly` and `follow` pipelines."""
    from tests.support.toy import install_toys

    return install_toys(tmp_path_factory.mktemp("toys"))
