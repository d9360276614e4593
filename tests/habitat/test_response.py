from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from scipy import ndimage

from pipelines.contract import NoPrior, Prior, Request
from pipelines.findings import Origin
from pipelines.habitat.analysis import analyse, divide
from pipelines.habitat.following.change import change_between
from pipelines.habitat.following.response import pair_lesions
from pipelines.habitat.habitats import HABITATS, LABELS
from pipelines.habitat.method.examining import examine
from pipelines.habitat.model import NaiveBayes, shipped_model
from pipelines.habitat.pipeline import Habitat
from pipelines.habitat.settings import HabitatSettings
from pipelines.identity import derived_uid
from pipelines.imaging.grid import Grid, Mask
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.phantoms.annotations import write_rtstruct
from pipelines.regions.margins import MR_ONE_PLANE
from pipelines.regions.outlining import Lesion
from tests.support.habitats import findings, rescanned, select, with_stacks


def quickly(study, prior, **options):
    return findings(study, prior, correct_motion=False, **options).as_json()


def uids(entry):
    return [region["tracking_uid"] for region in entry["regions"]]


def why_not(now, earlier):
    return Habitat().why_not_comparable(Request(now, HabitatSettings()), earlier)


@pytest.fixture(scope="module")
def baseline(first):
    return quickly(first.study, NoPrior("No earlier study of this patient was found."))


def test_each_habitats_change_is_reported_under_its_tracking_uid(first, second, baseline):
    entry = quickly(second.study, Prior(first.study))
    before, after = first.anatomy.volumes_ml(), second.anatomy.volumes_ml()
    for region in entry["regions"]:
        expected = after[region["label"]] - before[region["label"]]
        assert region["measurements"]["volume_change_ml"] == pytest.approx(expected, abs=5)
    assert entry["regions"][1]["measurements"]["adc_change_um2_s"] > 50
    assert uids(entry) == uids(baseline)
    assert len(set(uids(entry))) == 5
    assert "2026-01-15" in entry["summary"]
    read = select(second.study, Prior(first.study)).instances
    assert set(read) == {*first.study.instances, *second.study.instances}


def test_muscle_that_a_grown_outline_took_in_is_no_change(first, second):
    settings, model = HabitatSettings(correct_motion=False), NaiveBayes.of(shipped_model())
    before, treated = (
        analyse(select(case.study).inputs.now, model, settings).tumours[0]
        for case in (first, second)
    )
    true, scans = before.lesion.mask, before.examined.aligned.scans
    mask = Mask.of(
        ndimage.distance_transform_edt(~true.full(), true.grid.spacing_mm) < 4, true.grid
    )
    assert 1.15 < mask.volume_ml / true.volume_ml < MR_ONE_PLANE.volume.high
    examined = examine(scans, mask, correct_motion=False)
    grown = replace(
        before,
        lesion=replace(before.lesion, mask=mask, margins=MR_ONE_PLANE),
        examined=examined,
        division=divide(examined, examined.maps, model, settings),
    )
    same = change_between(grown, before, model, settings)
    assert not any(map(same.is_beyond_doubt, HABITATS))
    assert any(map(change_between(treated, grown, model, settings).is_beyond_doubt, HABITATS))


def test_the_uid_is_kept_through_a_third_visit(first, second, baseline):
    reported = quickly(second.study, Prior(first.study, baseline))
    third = replace(second.study, started=second.study.started + timedelta(weeks=9))
    assert uids(quickly(third, Prior(second.study, reported))) == uids(baseline)


def test_a_result_stored_by_the_first_release_passes_its_uid_on(first, second, baseline):
    (tumour,) = baseline["details"]["tumours"]
    stored = {
        "details": {"tumours": [{"outline_uid": tumour["outline_uid"], "tracking_uid": "1.2"}]}
    }
    entry = quickly(second.study, Prior(first.study, stored))
    assert uids(entry) == [derived_uid("habitat", "1.2", label) for label in LABELS]


def without(study, *kinds):
    return with_stacks(study, lambda s: None if s.kind in kinds else s)


def test_visits_are_compared_on_the_maps_that_both_have(first, second):
    entry = quickly(second.study, Prior(without(first.study, Kind.DWI)))
    own, compared = entry["regions"][:5], entry["regions"][5:]
    assert not any("change" in key for one in own for key in one["measurements"])
    before, after = first.anatomy.volumes_ml(), second.anatomy.volumes_ml()
    grown_ml = sum(after[name] - before[name] for name in ("non-enhancing", "necrotic"))
    assert compared[1]["label"] == "non-enhancing-or-necrotic, as compared"
    assert compared[1]["measurements"]["volume_change_ml"] == pytest.approx(grown_ml, abs=5)
    assert compared[1]["evaluations"] == {"share_change": "larger"}
    assert "On fat fraction and enhancement alone" in entry["summary"]
    assert len(set(uids(entry))) == 9
    reason = why_not(without(second.study, Kind.FAT), without(first.study, Kind.DWI))
    assert reason == "it shares only the enhancement map"


def test_no_prior_and_a_failed_search_read_differently(first, baseline):
    failed = quickly(first.study, NoPrior("The PACS did not answer", failed=True))
    assert "There is no prior study" in baseline["summary"]
    assert "failed, so one may exist" in failed["summary"]
    assert "The PACS did not answer." in failed["notes"]
    assert [e["details"]["prior_search_failed"] for e in (baseline, failed)] == [False, True]


def delayed(stack, *, recorded=True):
    scan = stack.acquisition
    if not scan.contrast_started:
        return stack
    started = scan.contrast_started if recorded else None
    return rescanned(stack, acquired=scan.acquired + timedelta(minutes=5), contrast_started=started)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda s: replace(s, b_value=1400) if s.b_value == 900 else s, "b-values differ"),
        (lambda s: rescanned(s, manufacturer="GE MEDICAL SYSTEMS"), "scanner differs"),
        (lambda s: rescanned(s, field_strength_t=3), "field differs"),
        (delayed, "contrast timing differs"),
        (lambda s: delayed(s, recorded=False), "contrast timing differs"),
        (lambda s: replace(s, fat_suppressed=False), "differ in fat suppression"),
    ],
)
def test_an_unlike_protocol_withholds_the_change(first, second, baseline, change, reason):
    entry = quickly(second.study, Prior(with_stacks(first.study, change)))
    assert "The change since 2026-01-15 is withheld" in entry["summary"]
    assert reason in entry["summary"]
    assert not any("change" in key for one in entry["regions"] for key in one["measurements"])
    assert uids(entry) == uids(baseline)


def test_a_slight_difference_only_calls_for_caution(first, second):
    def change(stack):
        stack = rescanned(stack, manufacturer="Siemens Healthineers", model="Sola")
        return replace(stack, b_value=0) if stack.b_value == 50 else stack

    entry = quickly(second.study, Prior(with_stacks(first.study, change)))
    assert "volume_change_ml" in entry["regions"][0]["measurements"]
    assert any("caution" in note and "Sola" in note for note in entry["notes"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda s: replace(s, body_part="LEG"), None),
        (lambda s: replace(s, body_part="", laterality=""), None),
        (lambda s: replace(s, body_part="SHOULDER"), "it shows the shoulder, not the thigh"),
        (lambda s: replace(s, laterality="R"), "it shows the right side, not the left"),
        (lambda s: replace(s, laterality="", description="T2 right"), "the right side"),
        (lambda s: None if s.kind is Kind.DWI else s, None),
        (lambda s: None if s.kind in (Kind.DWI, Kind.FAT) else s, "it has no diffusion series"),
    ],
)
def test_a_prior_must_show_the_same_site_and_side(first, second, change, reason):
    found = why_not(second.study, with_stacks(first.study, change))
    assert reason in found if reason else found is None


def test_a_prior_that_cannot_be_analysed_leaves_a_plain_report(first, second):
    unmarked = replace(first.study, annotations=())
    assert why_not(second.study, unmarked) == "its tumour is not outlined or marked"
    gapped = with_stacks(first.study, lambda s: replace(s, gaps=(11,)) if s.b_value else s)
    for prior, reason in ((unmarked, "not outlined"), (gapped, "missing slices")):
        entry = quickly(second.study, Prior(prior))
        assert len(entry["regions"]) == 5
        assert any(reason in note for note in entry["notes"])


def test_a_second_tumour_has_its_own_habitats_and_no_change(first, second, tmp_path):
    t2 = second.study.stacks[0]
    satellite = Mask.of(ellipsoid(t2.grid, (-40, -25, 0), 10) > 0.5, t2.grid)
    path = write_rtstruct(tmp_path / "more.dcm", t2, {"Nodule": satellite})
    entry = quickly(read_studies([second.folder, path])[0], Prior(first.study))
    by_label = {region["label"]: region["measurements"] for region in entry["regions"]}
    assert len(by_label) == len(set(uids(entry))) == 10
    assert "volume_change_ml" in by_label["fat (GTV)"]
    assert "volume_change_ml" not in by_label["fat (Nodule)"]
    assert any(note.startswith("Nodule: The change is withheld") for note in entry["notes"])


def lesions(visit, *places):
    grid = Grid.axial((400, 1, 400), (1, 1, 1), (-200, 0, 0))
    return [
        Lesion(
            label=label,
            mask=Mask(np.ones((1, 1, 1), bool), grid, (z, 0, x + 200)),
            origin=Origin.MANUAL,
            tracking_uid=f"{visit}.{number}",
        )
        for number, (label, x, z) in enumerate(places)
    ]


@pytest.mark.parametrize(
    ("now", "before", "pairs"),
    [
        ([("GTV", 0, 0)], [("Mass", 20, 300)], {0: 0}),
        ([("A", 0, 0), ("B", 0, 90)], [("A", 0, 290), ("B", 0, 200)], {0: 1, 1: 0}),
        ([("Lesion 1", 0, 0)], [("Lesion 1", 0, 0), ("Lesion 2", 0, 90)], {}),
        ([("Upper", 0, 0)], [("Lower", 0, 0), ("upper", 0, 90)], {0: 1}),
        ([("GTV", 90, 0)], [("GTV", -90, 0), ("Node", 0, 90)], {}),
    ],
)
def test_lesions_are_paired_only_when_it_is_clear(now, before, pairs):
    assert pair_lesions(lesions(1, *now), lesions(2, *before)) == pairs
