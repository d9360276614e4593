import pytest

from pipelines.habitat.anatomy import draw_anatomy, treated
from pipelines.habitat.phantom import BASELINE, FOLLOW_UP
from testbed.habitats import Case
from tests.support.habitats import COARSE

_THIGH = {"body_part": "THIGH", "laterality": "L"}


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    return Case(
        tmp_path_factory.mktemp("first"), draw_anatomy(40), COARSE, started=BASELINE, **_THIGH
    )


@pytest.fixture(scope="session")
def second(tmp_path_factory, first):
    folder = tmp_path_factory.mktemp("second")
    return Case(folder, treated(first.anatomy), COARSE, started=FOLLOW_UP, **_THIGH)
