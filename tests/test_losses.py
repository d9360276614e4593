"""Why a series was unusable reaches every pipeline's answer."""

import pytest

from node.analysis.comparing import why_not_prior
from node.analysis.run import select
from pipelines.contract import Request
from pipelines.imaging.reading import read_study
from pipelines.imaging.study import Kind
from pipelines.registry import load_pipeline
from tests.support.imaging import edit, image, write


def answer(name, folder):
    pipeline = load_pipeline(name)
    return select(pipeline, Request(read_study([folder]), pipeline.settings_type()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "kind"),
    [("alt", Kind.T1), ("liver", Kind.CT), ("cno", Kind.STIR), ("habitat", Kind.DWI)],
)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"PixelSpacing": [float("nan"), 1]}, "pixel spacing"),
        ({"PixelSpacing": [0, 0]}, "pixel spacing"),
        ({"ImageOrientationPatient": [0] * 6}, "orientation"),
        ({"ImagePositionPatient": None}, "position"),
    ],
)
def test_the_cause_is_in_the_reason(tmp_path, name, kind, damage, cause):
    write(tmp_path, image(Kind.FLAIR))
    edit(write(tmp_path, image(kind), number=2), **damage)
    found = answer(name, tmp_path)
    assert f"no usable {cause}" in found.reason
    assert f"no usable {cause}" in found.choices[-1].reason


def test_a_localiser_is_a_cause_only_where_there_is_nothing_else(tmp_path):
    write(tmp_path, attributes={"ImageType": r"ORIGINAL\PRIMARY\LOCALIZER"})
    assert "localiser" in answer("alt", tmp_path).reason
    write(tmp_path, image(Kind.FLAIR), number=2)
    assert "localiser" not in answer("alt", tmp_path).reason


def test_the_cause_is_given_for_a_prior_too(tmp_path):
    now = write(tmp_path / "now", image(Kind.STIR))
    before = write(tmp_path / "before", image(Kind.STIR))
    edit(before, PixelSpacing=[0, 0], StudyInstanceUID="1.2.3", StudyDate="20010101")
    cno = load_pipeline("cno")
    request = Request(read_study(now), cno.settings_type())
    assert "no usable pixel spacing" in why_not_prior(cno, request, read_study(before))
