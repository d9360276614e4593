"""Accuracy on phantoms, with seeds that nothing was tuned on."""

from dataclasses import replace

import pytest

from pipelines.habitat.anatomy import draw_anatomy
from pipelines.habitat.method.scans import Scans, align
from pipelines.habitat.phantom import HabitatProtocol, tumour_mask
from pipelines.phantoms.encoding import Vendor
from testbed.habitats import Case, layered
from tests.support.habitats import COARSE, findings, select

USUAL = HabitatProtocol(t2_mm=(4, 1.3, 1.3), dixon_mm=(4, 2, 2), t1_mm=(3.5, 1.8, 1.8))


@pytest.mark.parametrize(
    ("seed", "vendor", "protocol"),
    [
        (201, Vendor.SIEMENS, replace(USUAL, enhanced=True)),
        (202, Vendor.GE, replace(USUAL, b_values=(0, 800))),
        (203, Vendor.PHILIPS, USUAL),
        (204, Vendor.PHILIPS, replace(USUAL, scanner_adc=True)),
        (205, Vendor.CANON, replace(USUAL, b_values=(0, 500, 1000))),
    ],
)
def test_volumes_are_within_five_percent(tmp_path, seed, vendor, protocol):
    case = Case(tmp_path, draw_anatomy(seed), protocol, vendor=vendor, seed=seed)
    tumour = case.tumour()
    habitats = dict(zip(case.anatomy.volumes_ml(), tumour.division.habitats.values(), strict=True))
    errors = case.volume_errors(habitats)
    assert len(errors) == 5
    assert max(map(abs, errors.values())) < 0.05
    assert not any(motion.corrects for motion in tumour.examined.aligned.motions)
    for name in ("enhancing", "non-enhancing", "necrotic"):
        part, tissue = habitats[name], case.anatomy.tissues[name]
        assert part.adc_mm2_s == pytest.approx(tissue.adc_mm2_s, rel=0.2)
        # Noise in a magnitude image is never negative, so it adds a little fat.
        assert 0 < part.fat_fraction - tissue.fat_fraction < 0.1
        assert part.enhancement_fraction == pytest.approx(tissue.enhancement_fraction, abs=0.08)


def test_each_stage_lowers_the_error(tmp_path):
    case = Case(tmp_path, draw_anatomy(206), replace(USUAL, noise=45))
    bayes, smoothed, settled = (
        case.share_wrong(case.habitats(mrf_weight=w, partial_volume=p, correct_motion=False))
        for w, p in ((0, False), (1, False), (1, True))
    )
    assert smoothed < 0.8 * bayes
    assert settled < 0.8 * smoothed


def test_a_thin_rim_is_kept_and_absent_habitats_stay_empty(tmp_path):
    case = Case(tmp_path, layered(draw_anatomy(207), 5), USUAL)
    habitats = case.habitats()
    assert max(map(abs, case.volume_errors(habitats).values())) < 0.1
    assert habitats["fat"].mask.is_empty
    assert habitats["fat"].adc_mm2_s is None
    assert habitats["novel"].share < 0.005


def test_motion_is_corrected_only_where_there_was_some(tmp_path):
    moved = replace(USUAL, motion_mm={"diffusion": (0, 6, 0), "post": (-4, 0, 3)})
    case = Case(tmp_path, draw_anatomy(208), moved)
    shifts = {
        m.name: m.found.shift_mm for m in case.tumour().examined.aligned.motions if m.corrects
    }
    expected = {"diffusion": 6, "post-contrast": 5, "pre- to post-contrast": 5}
    assert shifts == pytest.approx(expected, abs=0.7)
    corrected, left = (case.share_wrong(case.habitats(correct_motion=c)) for c in (True, False))
    assert corrected < 0.03 < 0.1 < left


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"post_gain": 6}, "one intensity scale"), ({"delay_s": 15}, "wrong phase")],
)
def test_an_unsound_contrast_pair_leaves_the_enhancement_out(tmp_path, change, reason):
    found = findings(Case(tmp_path, draw_anatomy(209), replace(COARSE, **change)).study)
    assert reason in found.summary
    assert [region.label for region in found.regions] == ["low-adc", "high-adc", "fat", "novel"]
    assert not any("enhancement" in m.key for one in found.regions for m in one.measurements)
    assert [one.label for one in found.maps] == ["ADC", "Fat fraction"]


def test_dixon_water_gives_the_enhancement_and_carries_its_fat_along(tmp_path):
    """The pre-contrast scan stands in as the water image, with a fat image on its grid."""
    moved = replace(COARSE, motion_mm={"pre": (0, 6, 0), "dixon": (0, 6, 0)})
    case = Case(tmp_path, draw_anatomy(210), moved)
    series = select(case.study).inputs.now.series
    stacks = series.measured
    scans = Scans.load(
        replace(series, measured=replace(stacks, dixon=(stacks.t1[0], stacks.dixon[1])))
    )
    aligned = align(scans, tumour_mask(case.anatomy, scans.reference.grid))
    for placed, given in zip([*aligned.volumes][-4:-1], [*scans.measured][-4:-1], strict=True):
        shift_mm = (placed.grid.origins_mm - given.grid.origins_mm).mean(axis=0)
        assert shift_mm == pytest.approx((0, -6, 0), abs=2)
