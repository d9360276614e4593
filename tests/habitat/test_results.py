from datetime import datetime

import highdicom
import numpy as np
import pydicom
import pytest

from node.results.context import ResultContext
from node.results.encode import encode_findings
from node.results.kinds import ResultKind
from pipelines.contract import Prior
from pipelines.habitat.analysis import Part
from pipelines.habitat.habitats import HABITATS, LABELS
from pipelines.habitat.phantom import tumour_mask
from pipelines.habitat.presenting import spie
from tests.support import validators
from tests.support.habitats import findings

NAMES = ("enhancing", "non-enhancing", "high ADC, little enhancement", "fat", "novel")


@pytest.fixture(scope="module")
def results(first, second, tmp_path_factory):
    found = findings(second.study, Prior(first.study))
    context = ResultContext(
        study=second.study,
        pipeline_name="habitat",
        pipeline_title="Sarcoma habitats",
        pipeline_version="1",
        uid_seed="1",
        created=datetime(2026, 4, 1),
    )
    folder, paths = tmp_path_factory.mktemp("results"), {}
    for number, result in enumerate(encode_findings(found, context, set(ResultKind))):
        result.dataset.save_as(folder / f"{number}.dcm")
        paths.setdefault(result.kind, []).append(folder / f"{number}.dcm")
    return found, paths


def test_five_segments_divide_the_outline(second, results):
    seg = highdicom.seg.segread(results[1][ResultKind.SEG][0])
    assert tuple(item.SegmentLabel for item in seg.SegmentSequence) == NAMES
    assert seg.SegmentSequence[2].SegmentDescription == HABITATS[2].measured
    t2 = second.study.stacks[0]
    voxels = seg.get_pixels_by_source_instance(
        [frame.instance.sop_uid for frame in t2.frames],
        assert_missing_frames_are_empty=True,
        ignore_spatial_locations=True,
    )
    assert (voxels.sum(axis=-1) == tumour_mask(second.anatomy, t2.grid).full()).all()


def test_nothing_that_a_reader_sees_names_necrosis_without_myxoid_tumour(results):
    found, paths = results
    assert tuple(region.label for region in found.regions) == LABELS
    texts = [
        str(element.value)
        for kind in (ResultKind.SEG, ResultKind.SR, ResultKind.PRESENTATION_STATE)
        for element in pydicom.dcmread(paths[kind][0]).iterall()
        if element.VR in ("LO", "ST", "LT", "UT")
    ]
    naming = [text for text in texts if "necro" in text.lower()]
    assert naming and all("myxoid" in text for text in naming)


def test_the_report_gives_each_habitats_numbers(results):
    report = highdicom.sr.srread(results[1][ResultKind.SR][0]).content
    groups = report.get_volumetric_roi_measurement_groups()
    assert tuple(group.tracking_identifier for group in groups) == NAMES
    for group, region in zip(groups, results[0].regions, strict=True):
        values = [float(one.value) for one in group.get_measurements()]
        assert values == pytest.approx([one.value for one in region.measurements], rel=1e-4)
        assert len(values) >= 7


def test_the_parametric_maps_are_valid_and_hold_the_tissues_values(second, results):
    paths = results[1][ResultKind.PARAMETRIC_MAP]
    assert validators.result_errors(paths, [one.path for one in second.study.instances[:3]]) == []
    tissue = second.anatomy.tissues["necrotic"]
    expected = (1e6 * tissue.adc_mm2_s, 100 * tissue.fat_fraction, tissue.enhancement_fraction)
    for found, value, slack in zip(results[0].maps, expected, (100, 10, 0.02), strict=True):
        pure = second.anatomy.habitat_shares(found.stack.grid)["necrotic"] > 0.99
        assert np.median(found.values[pure]) == pytest.approx(value, abs=slack)


def parts(*pairs):
    return {
        habitat: Part(mask=None, share=share, adc_mm2_s=adc, fat_fraction=0, enhancement_fraction=0)
        for habitat, (share, adc) in zip(HABITATS, pairs, strict=False)
    }


def test_a_wedges_angle_is_its_share_and_its_radius_its_adc():
    shape = [(0.25, 1e-3), (0.15, 1.5e-3), (0.6, 2.4e-3)]
    chart = spie.spie_chart(parts(*shape))
    for habitat, (share, adc) in zip(HABITATS, shape, strict=False):
        rows, columns = np.nonzero((chart == habitat.colour).all(axis=-1))
        radius = spie.RADIUS * adc / 3e-3
        within = np.hypot(columns - spie.CENTRE[0], rows - spie.CENTRE[1]) < radius + 2
        assert within.sum() == pytest.approx(share * np.pi * radius**2, rel=0.1)
    assert (spie.spie_chart(parts(*shape), parts((1, 2.8e-3))) != chart).any()
