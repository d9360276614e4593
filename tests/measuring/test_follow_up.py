"""Follow-up from files, on the real pair of liver scans and on a thigh that is seen three times."""

import json
from dataclasses import replace
from datetime import datetime

import pytest
from pydicom import dcmread

from node.analysis.offline import analyse_studies
from node.config import Settings
from pipelines.alt.phantom import paint_thigh
from pipelines.alt.pipeline import Alt, AltSettings
from pipelines.contract import Declined, Prior, Request
from pipelines.imaging import Kind, Mask, Volume, read_study
from pipelines.measuring.pairing import Unpaired, pair_lesions
from pipelines.phantoms import Image, PhantomStudy, ellipsoid
from pipelines.phantoms.annotations import write_seg
from testbed.visits import D_PAIRS, liver_scan
from tests.support.validators import dciodvfy_errors, sr_validator_errors

THIGH = paint_thigh(2, matrix=80)


def visit(folder, year, radius_mm, *, laterality="L", shift_mm=(0, 0, 0)):
    """A ball of fat in the thigh's muscle, on a table that was set anew."""
    grid = THIGH.volume.grid
    share = ellipsoid(grid, (-20, -38, 0), radius_mm)
    values = THIGH.volume.values * (1 - share) + THIGH.site.fat_signal * share
    moved = replace(grid, origins_mm=grid.origins_mm + shift_mm)
    study = PhantomStudy("P", started=datetime(year, 3, 1), laterality=laterality)
    (stack,) = study.write(folder / str(year), [Image(Volume(values, moved), Kind.T1)]).stacks
    write_seg(folder / str(year) / "seg.dcm", stack, {"Lesion": Mask.of(share > 0.5, stack.grid)})
    return read_study([folder / str(year)])


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    studies = [
        visit(folder, 2023, 12),
        visit(folder, 2024, 12.6, shift_mm=(40, -25, 700)),
        visit(folder, 2025, 18),
    ]
    list(analyse_studies(Settings(data_dir=folder), studies, folder / "out", pipeline="alt"))
    return folder, studies, json.loads((folder / "out/findings.json").read_text())[::-1]


def test_a_lesion_keeps_its_uid_over_three_visits_and_only_real_growth_is_called_so(history):
    *_, entries = history
    first, second, third = (entry["regions"][0] for entry in entries)
    assert first["tracking_uid"] == second["tracking_uid"] == third["tracking_uid"]
    assert "change" not in first["evaluations"]
    assert second["measurements"]["volume_change_percent"] > 5
    assert second["evaluations"]["change"] == "No measurable change"
    assert third["evaluations"]["change"] == "Larger"
    assert third["measurements"]["diameter_change_mm"] == pytest.approx(11, abs=2)
    assert third["measurements"]["volume_change_percent"] == pytest.approx(190, rel=0.15)
    assert "Compared with 2024-03-01, the outlined lesion is larger" in entries[2]["report_text"]
    assert entries[2]["report_text"].count(". ") == 2


def test_the_objects_of_a_comparison_are_valid(history):
    folder, _, entries = history
    paths = [folder / "out" / name for name in entries[2]["files"]]
    assert len(paths) == 4 and not any(map(dciodvfy_errors, paths))
    assert sr_validator_errors(paths[1]) == []


def test_emptying_the_segment_takes_back_a_lesion_whose_uid_is_the_priors(history, tmp_path):
    folder, _, entries = history
    seg = dcmread(folder / "out" / entries[2]["files"][0])
    seg.PixelData = bytes(len(seg.PixelData))
    seg.SOPInstanceUID, seg.SeriesInstanceUID, seg.Manufacturer = "1.2.3.4", "1.2.3.5", "Viewer"
    del seg.ContributingEquipmentSequence
    seg.SeriesDescription = "Corrected"
    seg.save_as(tmp_path / "emptied.dcm")
    answer = Alt().select(Request(read_study([folder / "2025", tmp_path]), AltSettings()))
    assert isinstance(answer, Declined) and "taken back" in answer.reason


def test_the_other_leg_is_no_prior_and_nobody_waits_unasked(history, tmp_path):
    _, studies, _ = history
    request = Request(studies[2], AltSettings())
    other_leg = visit(tmp_path, 2022, 12, laterality="R")
    assert "right side" in Alt().why_not_comparable(request, other_leg)
    assert Alt().select(request).wants_prior
    assert not Alt().select(replace(request, asked=False)).wants_prior
    compared = Alt().select(replace(request, prior=Prior(studies[1])))
    assert set(studies[1].instances) < set(compared.instances)


def test_a_lesion_that_has_swallowed_two_is_not_compared_with_either():
    grid = THIGH.volume.grid
    large, one, other, far = (
        Mask.of(ellipsoid(grid, (x_mm, -38, z_mm), radius_mm) > 0.5, grid)
        for x_mm, z_mm, radius_mm in ((0, 0, 25), (-12, 0, 7), (12, 0, 7), (0, 60, 7))
    )
    found = pair_lesions(THIGH.volume, [large, far], THIGH.volume, [one, other])
    assert found == [Unpaired.MERGED, Unpaired.NOT_MARKED]


def test_the_real_pair_is_matched_and_another_patient_is_not(data):
    (now, lesions), (before, earlier), (stranger, theirs) = map(
        liver_scan, ("D_08", "D_06", "B_04")
    )
    assert dict(enumerate(pair_lesions(now, lesions, before, earlier))) == D_PAIRS
    assert set(pair_lesions(now, lesions, stranger, theirs)) == {Unpaired.NOT_ALIGNED}
