"""What is not a whole fatty tumour gets no figure, and where a lesion lies."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from pipelines.alt.method.scope import scope_of
from pipelines.alt.phantom import paint_thigh
from pipelines.alt.pipeline import Alt, AltSettings
from pipelines.alt.size_model import counted_near, shipped_model
from pipelines.contract import Request, with_fitting_model
from pipelines.imaging import Grid, Kind, Mask, Volume, correct_bias
from pipelines.phantoms import Image, ellipsoid
from pipelines.regions.growing.grow import grow
from testbed.fat import calipers_on_bright
from testbed.itk import from_image
from testbed.sarcomas import sarcoma
from testbed.visits import write_visit

THIGH = paint_thigh(1, matrix=80)


def analysed(folder, images, *outlines):
    request = Request(write_visit(folder, images, outlines=outlines), AltSettings())
    return Alt().run(with_fitting_model(Alt(), request), Alt().select(request).inputs)


def suppressed(lesion, around=300):
    """Fat is 100 and muscle 300. The lesion, and the muscle about it, are as told."""
    values, tumour = correct_bias(THIGH.volume).values, THIGH.tumour
    water = np.where(values > 0.6 * THIGH.site.fat_signal, 100, 300).astype(np.float32)
    near = tumour.box_with(8)
    water[near][water[near] == 300] = around
    water[tumour.full()] = lesion
    return Image(Volume(water, tumour.grid), Kind.T2, fat_suppressed=True)


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (suppressed(110), "3 of the 12 fatty tumours of 50 to 100 mL were ALT"),
        (suppressed(900), "may be blood"),
        (suppressed(110, around=1000), "may be part of a mass"),
    ],
)
def test_a_fat_suppressed_series_confirms_fat_or_withholds_the_figure(second, said, tmp_path):
    findings = analysed(tmp_path, [Image(THIGH.volume, Kind.T1), second], THIGH.tumour)
    assert said in findings.dictated
    (region,) = findings.regions
    assert bool(region.probabilities) == any("confirmed" in note for note in region.notes)
    assert bool(region.probabilities) == ("ALT" in said)


def test_an_outline_in_normal_fat_or_round_half_a_lipoma_gets_no_figure():
    corrected, grid = correct_bias(THIGH.volume), THIGH.volume.grid
    assert scope_of(corrected, THIGH.tumour).doubt is None
    patch = Mask.of(ellipsoid(grid, (0, 74, 0), (20, 6, 20)) > 0.5, grid)
    assert "no border" in scope_of(corrected, patch).doubt.reason
    half = replace(THIGH.tumour, voxels=THIGH.tumour.voxels[:, :, :12])
    doubt = scope_of(corrected, half).doubt
    assert "part of a larger mass" in doubt.reason and doubt.is_grave


def test_no_caliper_on_a_real_liposarcomas_lobules_or_the_fat_beside_it_passes(data):
    volume, drawn = (from_image(sitk.ReadImage(path)) for path in sarcoma("013"))
    corrected, tumour = correct_bias(volume), drawn.values > 0
    marks = [mark for at in (tumour, ~tumour) for mark in calipers_on_bright(volume, at, 650, 2)]
    grown = [one.mask for one in (grow(mark, volume) for mark in marks) if not one.problem]
    assert grown and all(scope_of(corrected, mask).doubt for mask in grown)


def test_the_cohort_is_counted_and_not_fitted():
    small, every = (counted_near(shipped_model(), ends) for ends in ((19, 19), (3, 2000)))
    assert (small.sizes, small.tumours, small.alts) == ("under 20 mL", 4, 0)
    assert (every.sizes, every.tumours, every.alts) == ("of any size", 115, 58)


@pytest.mark.parametrize(
    ("x_mm", "text"),
    [(-60, "right-sided"), (60, "under the skin, mostly surrounded by muscle")],
)
def test_side_and_depth_come_from_an_image_of_both_legs(x_mm, text, tmp_path):
    grid = Grid.axial((12, 80, 150), (4, 2, 2), (-149, -79, -22))
    values = np.full(grid.shape, 10, np.float32)
    for leg_mm in (-70, 70):
        for radius_mm, signal in ((65, 1000), (55, 300)):
            values[ellipsoid(grid, (leg_mm, 0, 0), (radius_mm, radius_mm, 3000)) > 0.5] = signal
    ball = Mask.of(ellipsoid(grid, (x_mm, 0, 0), 14) > 0.5, grid)
    values[ball.full()] = 1000
    findings = analysed(tmp_path, [Image(Volume(values, grid), Kind.T1)], ball)
    (region,) = findings.as_json()["regions"]
    assert text in findings.dictated and region["side"] == ("left" if x_mm > 0 else "right")
    assert region["measurements"]["depth_mm"] == pytest.approx(65 - 10 - 14, abs=2)
