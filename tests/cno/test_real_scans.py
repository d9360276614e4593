"""What the pipeline says of real oedema, spinal fluid and a tumour."""

import numpy as np
import pytest
from scipy import ndimage

from pipelines.cno.method.marks import outline_mark
from pipelines.imaging import Mask, read_studies
from testbed.oedema import dice, marks_on, patient, repeat_pair, with_marks, write_visit
from tests.support.cno import run

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize("shape", ["caliper", "ellipse", "point"])
def test_a_mark_gives_the_readers_outline(shape):
    case = patient("1234")
    for lesion in case.lesions():
        assert dice(outline_mark(marks_on(lesion)[shape], case.stir), lesion) > 0.5


def test_bands_of_oedema_are_followed_with_and_without_marks(tmp_path):
    case = patient("1016")
    ill = write_visit(tmp_path, 0, case.stir)
    again = write_visit(tmp_path, 1, case.stir, seed=1)
    well = write_visit(tmp_path, 2, case.painted_out(np.random.default_rng(0)), seed=2)
    assert not run(ill).regions
    for study in (ill, with_marks(tmp_path, ill, case.lesions(1))):
        answers = [run(*pair).conclusion for pair in ((again, study), (well, study), (study, well))]
        assert answers == ["stable", "improved", "worse"]


def test_organs_as_bright_as_oedema_do_not_decide_the_response(tmp_path):
    case = patient("4386")
    bright = write_visit(tmp_path, 0, case.stir)
    dull = write_visit(tmp_path, 1, case.without_organs(np.random.default_rng(0)), seed=7)
    for findings in (run(bright, dull), run(dull, bright)):
        assert findings.conclusion == "indeterminate" and findings.regions
        assert "bowel" in findings.report_text
        assert "bowel" in findings.details["stations"][0]["reason"]


def test_florid_oedema_that_resolves_is_measured_whole(tmp_path):
    case = patient("1013")
    ill = write_visit(tmp_path, 0, case.stir, case.t1)
    well = write_visit(tmp_path, 1, case.painted_out(np.random.default_rng(0)), seed=1014)
    assert run(well, ill).details["totals"]["signal_loss_ml"] == pytest.approx(114, rel=0.3)


@pytest.mark.parametrize("with_t1", [True, False])
def test_marked_spinal_fluid_is_not_coded_as_oedema(tmp_path, with_t1):
    case = patient("4386")
    labels, _ = ndimage.label(
        case.stir.values > 3.5 * np.median(case.stir.values[case.normal.full()])
    )
    fluid = Mask.of(labels == 1 + np.bincount(labels.ravel())[1:].argmax(), case.stir.grid)
    study = write_visit(tmp_path, 0, case.stir, case.t1 if with_t1 else None)
    (region,) = run(with_marks(tmp_path, study, [fluid])).regions
    assert region.site is None and "fluid" in region.notes[0]


def test_a_bladder_or_bowel_that_fills_is_mentioned_and_is_not_worse(tmp_path):
    case, rng = patient("1234"), np.random.default_rng(0)
    scanned = write_visit(tmp_path, 0, case.stir)
    drained = write_visit(tmp_path, 1, case.drained(rng), seed=7)
    filled = write_visit(tmp_path, 2, case.without_gas(rng), seed=7)
    for now, before, mimic in ((scanned, drained, "fluid"), (filled, scanned, "gas or stool")):
        findings = run(now, before)
        assert findings.conclusion == "stable" and findings.details["set_aside"][mimic]
        assert "put down to fluid, bowel" in findings.summary


def test_a_true_repeat_whose_bowel_moved_is_stable(tmp_path):
    before, after = (write_visit(tmp_path, at, one) for at, one in enumerate(repeat_pair(2)))
    assert run(after, before).conclusion == "stable"


def test_a_tumour_is_mentioned_and_is_not_marrow_oedema(data):
    findings = run(read_studies([data / "sarcoma-thigh" / "MR_T2" / "image"])[0])
    assert "large bright area" in findings.report_text and not findings.regions
    assert any(abs(ml / 365 - 1) < 0.25 for ml in findings.details["large_bright_areas_ml"])
    (region,) = run(read_studies([data / "sarcoma-thigh" / "MR_T2"])[0]).regions
    assert (region.finding.meaning, region.site) == ("Lesion", None)
