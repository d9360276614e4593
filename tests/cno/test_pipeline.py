import json
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread

from pipelines.cno.phantom import study_of
from pipelines.cno.pipeline import Cno
from pipelines.contract import Declined, Need, NoPrior, Prior
from pipelines.errors import InputError
from pipelines.imaging.grid import Volume
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image
from testbed.cli import coread
from tests.support.cno import A, changes, knee, request_for, run, write_scans
from tests.support.validators import result_errors


@pytest.fixture(scope="module")
def scan():
    return knee(1, [A])


def test_it_waits_for_the_prior_and_then_reads_both(child):
    first, second, _ = child[0]
    assert Cno().select(request_for(second, None)).need is Need.PRIOR
    ready = Cno().select(request_for(second, first))
    assert set(ready.instances) == {*first.instances, *second.instances}
    assert isinstance(Cno().select(request_for(second, first, asked=False)), Declined)


def test_it_takes_the_later_of_two_repeats_and_a_t1_beside_it(tmp_path, scan):
    images = [Image(scan, Kind.STIR), Image(scan, Kind.STIR), Image(scan, Kind.T1)]
    ready = Cno().select(request_for(study_of(1, 0).write(tmp_path, images)))
    assert [stack.series_number for stack in ready.inputs.stacks] == [2]
    assert [choice.chosen for choice in ready.choices] == [False, True, True]
    assert [stack.series_number for stack in ready.inputs.t1_stacks] == [3]


def test_which_priors_are_comparable(tmp_path, scan):
    def study(number, volume=scan, kind=Kind.STIR, **fields):
        return replace(study_of(1, number), **fields).write(tmp_path, [Image(volume, kind)])

    request, t1 = request_for(study(9, laterality="R"), None), study(1, kind=Kind.T1)
    assert Cno().why_not_comparable(request, study(0)) is None
    assert "no STIR" in Cno().why_not_comparable(request, t1)
    assert "plane" in Cno().why_not_comparable(request, study(2, knee(1, plane="axial")))
    assert "other side" in Cno().why_not_comparable(request, study(3, laterality="L"))
    assert Cno().select(request_for(t1, None)).need is Need.SERIES


def test_a_baseline_tells_no_prior_from_a_failed_search(tmp_path, scan):
    (study,) = write_scans(tmp_path, scan)
    none, failed = run(study), run(study, NoPrior("The PACS did not answer", failed=True))
    assert none.summary.startswith("Baseline") and "search" in failed.summary
    assert none.conclusion is failed.conclusion is None
    assert failed.notes[0] == "The PACS did not answer."


def test_an_unmarked_baseline_lists_nothing_and_asks_for_marks(tmp_path, scan):
    findings = run(*write_scans(tmp_path, scan))
    assert not findings.regions and findings.details["totals"]["oedema_ml"] is None
    assert "not searched for" in findings.report_text and "Mark each lesion" in findings.summary


def test_blank_images_are_refused(tmp_path, scan):
    (study,) = write_scans(tmp_path, Volume(np.zeros_like(scan.values), scan.grid))
    with pytest.raises(InputError, match="no anatomy"):
        run(study)


def test_a_lesion_that_comes_back_has_its_old_tracking_uid(tmp_path, scan):
    first, second, third = write_scans(tmp_path, scan, knee(2), knee(3, [A]))
    resolved = run(second, first)
    back = run(third, second, resolved)
    assert changes(back) == [("right", "new")]
    assert back.regions[0].tracking_uid == resolved.regions[0].tracking_uid


def test_a_prior_entry_without_findings_is_only_ignored(tmp_path, scan):
    first, second = write_scans(tmp_path, scan, knee(2, [A]))
    for entry in ({"status": "declined", "details": None}, {"regions": [{"label": "x"}]}):
        assert run(second, Prior(first, entry)).conclusion == "stable"


def test_analyze_reports_on_the_later_visit_in_valid_dicom(tmp_path):
    truth = Cno().write_phantom(tmp_path / "in", 3)
    coread("analyze", tmp_path / "in", "--pipeline", "cno", "--out", tmp_path / "out")
    (entry,) = json.loads((tmp_path / "out" / "findings.json").read_text())
    assert (entry["study_uid"], entry["conclusion"]) == (truth["study_uid"], truth["label"])
    found = {(one["side"], one["evaluations"]["change"]) for one in entry["regions"]}
    assert found == {(one["side"], one["change"]) for one in truth["lesions"][1:]}
    results = sorted((tmp_path / "out").glob("*.dcm"))
    assert {dcmread(path).Modality for path in results} >= {"SEG", "SR"}
    (study,) = (one for one in read_studies([tmp_path / "in"]) if one.uid == truth["study_uid"])
    assert not result_errors(results, [one.path for one in study.instances])
