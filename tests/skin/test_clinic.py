"""What the clinician is shown: flags by size, spoiled tiles, children, the map and change."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from PIL import Image

from pipelines.contract import Need, PipelineSettings, Ready, Request
from pipelines.imaging.reading import read_study
from pipelines.skin.lesions import Lesions
from pipelines.skin.method.body import place
from pipelines.skin.method.matching import UNMATCHED, compare
from pipelines.skin.method.sizes import smallness
from pipelines.skin.model import InputMix, model_of, shipped_model
from pipelines.skin.pipeline import Skin
from pipelines.skin.report.body_map import on_page
from pipelines.skin.training.fitting import fit_scale
from pipelines.skin.training.sizes import fit_size_rule
from testbed.skin_captures import repeat_capture, with_melanoma
from testbed.skin_tiles import SPOILERS
from tests.support.skin import (
    analysed,
    drawn,
    imported,
    lesion_rows,
    values_of,
    write_export,
    write_rows,
)

TURNED = np.r_[np.ones(30), -1, 1, -1]


def capture_of(folder, rows, **identity):
    write_export(folder, table=False)
    write_rows(folder / "lesions.csv", rows)
    return imported(folder, **identity)


def numbers_shown(findings):
    panels = (panel for page in findings.key_images[1:] for panel in page.panels)
    return [int(panel.caption.partition(".")[0]) for panel in panels]


def test_every_flagged_lesion_is_shown_with_what_sets_it_apart(tmp_path):
    cancer = next(row for row in lesion_rows() if row["target"])
    rows = [cancer | {"isic_id": row["isic_id"]} for row in lesion_rows()[:17]] + lesion_rows()[17:]
    export = write_export(tmp_path / "export", table=False)
    for row in rows[:17]:
        picture = (export / "tiles" / f"{cancer['isic_id']}.jpg").read_bytes()
        (export / "tiles" / f"{row['isic_id']}.jpg").write_bytes(picture)
    write_rows(export / "lesions.csv", rows)
    findings = analysed(imported(export))

    flagged = [region for region in findings.regions if region.flagged]
    assert len(flagged) >= 17 and numbers_shown(findings) == list(range(1, len(flagged) + 1))
    assert [panel.caption for panel in findings.key_images[0].panels] == ["Front", "Back"]
    assert findings.summary.startswith(f"{len(flagged)} of 20 lesions over the first threshold")
    assert "would have about 2 (0 to" in findings.report_text
    assert all("stands out by" in region.notes[-1] for region in flagged)
    assert "under 4 mm" in findings.notes[0] and "tested without tiles" in findings.notes[0]


def test_a_child_gets_measurements_and_no_score(tmp_path):
    rows = [row | {"age_approx": 8} for row in lesion_rows()]
    findings = analysed(capture_of(tmp_path / "export", rows))
    assert "knows only adults" in findings.summary and findings.conclusion is None
    assert set(values_of(findings).values()) == {None}
    assert "Diameter" in findings.regions[0].notes[0]


def test_a_spoiled_tile_is_not_scored_and_must_be_examined(tmp_path):
    export, (_, tiles, _) = write_export(tmp_path / "export"), drawn(1, 20)
    rows = [at for at, row in enumerate(lesion_rows()) if not row["target"]][:3]
    for at, spoil in zip(rows, SPOILERS.values(), strict=True):
        spoiled = spoil(tiles[at].rgb, np.random.default_rng(0))
        Image.fromarray(spoiled).save(export / "tiles" / f"S1L{at + 1:04}.jpg")
    regions = {region.label: region for region in analysed(imported(export)).regions}
    for at, word in zip(rows, ("hair", "darker", "ink"), strict=True):
        region = regions.pop(f"S1L{at + 1:04}")
        assert region.flagged and word in region.notes[0]
        assert "tiles" not in region.details["scored_from"]
    assert all("tiles" in region.details["scored_from"] for region in regions.values())


def test_a_lesion_that_grew_is_flagged_with_both_tiles_and_the_same_score(tmp_path):
    rows = lesion_rows()
    at = next(at for at, row in enumerate(rows) if not row["target"])
    earlier = [dict(row) for row in rows]
    earlier[at] |= {"clin_size_long_diam_mm": 2.6, "tbp_lv_areaMM2": 4}
    rows[at] |= {"clin_size_long_diam_mm": 4.75, "tbp_lv_areaMM2": 13}
    prior = capture_of(tmp_path / "a", earlier, study_date=date(2025, 1, 1))
    now = capture_of(tmp_path / "b", rows, study_date=date(2026, 1, 1))

    findings = analysed(now, prior=prior)
    (grown,) = (r for r in findings.regions if r.evaluations[1].value.meaning == "Grown")
    assert grown.flagged and values_of(findings, "prior_diameter_mm")[rows[at]["isic_id"]] == 2.6
    assert "Since 2025-01-01, 0 possibly new and 1 grown" in findings.report_text
    assert len(findings.key_images[1].panels) == 2
    assert values_of(findings) == values_of(analysed(now))


def test_only_a_capture_with_positions_waits_for_a_prior(tmp_path):
    def selected(**export):
        study = read_study([imported(write_export(tmp_path / str(len(export)), **export))])
        return Skin().select(Request(study, PipelineSettings()))

    assert selected().need is Need.PRIOR
    assert isinstance(selected(table=False), Ready)


@pytest.mark.parametrize("turn", [1, TURNED])
def test_lesions_are_matched_in_another_pose_and_never_with_another_body(turn):
    pool = Lesions.joined([drawn(1, 20)[0], drawn(2, 20)[0]])
    pair = repeat_capture(pool, 120, seed=0, missed=0)
    changes = compare(replace(pair.now, measures=pair.now.measures * turn), pair.before)
    matched = changes.earlier_rows != UNMATCHED
    assert matched.mean() > 0.8
    assert (changes.earlier_rows == pair.earlier_rows)[matched].mean() > 0.98
    assert changes.is_new[pair.is_new].any() and not changes.is_grown[~pair.is_grown].any()
    assert compare(pair.now, repeat_capture(pool, 120, seed=1).before) is None


def test_new_lesions_and_a_grown_melanoma_are_listed_and_little_else_is_grown():
    pool, false, found = Lesions.joined([drawn(1, 20)[0], drawn(2, 20)[0]]), 0, []
    for seed in range(4):
        pair, melanoma = with_melanoma(repeat_capture(pool, 400, seed))
        changes = compare(pair.now, pair.before)
        assert changes.is_grown[melanoma]
        false += (changes.is_grown & ~pair.is_grown).sum()
        found += list(changes.is_new[pair.is_new])
    assert false <= 2 and np.mean(found) >= 0.75


def test_the_report_says_how_many_new_lesions_may_have_been_missed_before(tmp_path):
    rows = [
        row | {"clin_size_long_diam_mm": 5 + at / 10} for at, row in enumerate(lesion_rows(1, 60))
    ]
    rows[0]["clin_size_long_diam_mm"] = 2.5
    prior = capture_of(tmp_path / "a", rows[:1] + rows[3:], study_date=date(2025, 1, 1))
    now = capture_of(tmp_path / "b", rows[:-3], study_date=date(2026, 1, 1))
    findings = analysed(now, prior=prior)
    assert "2 possibly new" in findings.summary
    assert any("lacks 3 of the last one's lesions" in note for note in findings.notes)


@pytest.mark.parametrize("turn", [1, TURNED])
def test_the_map_keeps_left_right_front_and_back_however_the_patient_faced(turn):
    lesions = drawn(1, 20)[0]
    placement = place(replace(lesions, measures=lesions.measures * turn))
    np.testing.assert_allclose(placement.points_mm[:, 0], lesions.positions_mm[:, 0])
    assert not placement.on_other_side.any()
    right_and_left = np.array([[300.0, 1000, 0], [-300, 1000, 0]])
    assert np.diff(on_page(right_and_left, from_behind=False)[:, 0]) > 0
    assert np.diff(on_page(right_and_left, from_behind=True)[:, 0]) < 0


def test_the_allowance_finds_small_cancers_within_its_budget_and_tiny_earns_no_more():
    random, truth = np.random.default_rng(0), np.arange(4000) < 400
    size_mm = np.where(truth, random.uniform(2.5, 10, 4000), random.uniform(2.5, 6, 4000))
    logits, patients = random.normal(truth * (0.9 + size_mm / 4)), np.arange(4000) % 200
    scale = fit_scale(logits, truth, prevalence=None)
    folds = [patients % 2 == half for half in (0, 1)]
    rule = fit_size_rule(scale, logits, truth, size_mm, patients, folds)

    flagged, plain = rule.flags(scale, logits, size_mm), logits >= scale.threshold_logits[0]
    assert flagged[~truth].mean() <= 0.115 and flagged[truth].sum() > plain[truth].sum()
    assert np.array_equal(flagged[size_mm > 6], plain[size_mm > 6])
    assert smallness(np.array([1, 2.5, 6, np.nan])).tolist() == [1, 1, 0, 0]


def test_a_bundle_from_before_thresholds_by_size_still_scores(tmp_path):
    new, folder = shipped_model(), imported(write_export(tmp_path / "export"))
    arrays = {name: array for name, array in new.arrays.items() if not name.startswith("sizes/")}
    card = new.card.model_copy(update={"parameters": {"variants": new.card.parameters["variants"]}})
    findings = analysed(folder, model=replace(new, card=card, arrays=arrays))
    assert InputMix.MEASUREMENTS in model_of(new).sizes
    assert values_of(findings) == values_of(analysed(folder))
    assert "by size is unknown" in findings.notes[0]
