from dataclasses import replace
from datetime import timedelta

import pytest

from pipelines.contract import Declined, Need, Request
from pipelines.errors import InputError
from pipelines.habitat.channels import MapKind
from pipelines.habitat.habitats import LABELS, tissue_named
from pipelines.habitat.phantom import training_regions, tumour_mask
from pipelines.habitat.pipeline import Habitat
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_studies, read_study
from pipelines.imaging.study import Contrast, Kind
from pipelines.phantoms.annotations import write_presentation_state, write_rtstruct
from pipelines.regions import outline_lesions
from pipelines.regions.marks import caliper_across
from tests.support.habitats import findings, rescanned, select, with_stacks


def series_of(study, **options):
    return select(study, **options).inputs.now.series


def adding(study, *stacks):
    return replace(study, stacks=(*study.stacks, *stacks))


def copied(stack, number, **changes):
    return replace(stack, series_uid=f"1.{number}", series_number=number, **changes)


@pytest.mark.parametrize(
    ("absent", "named"),
    [
        (lambda s: s.kind is Kind.DWI, "no diffusion series"),
        (lambda s: (s.b_value or 0) > 50, "two b-values"),
        (lambda s: s.kind is Kind.FAT, "no Dixon fat image"),
        (lambda s: s.series_number == 3, "no Dixon water and fat"),
        (lambda s: s.series_number == 4, "no pre-contrast T1"),
        (lambda s: s.series_number == 5, "no post-contrast T1"),
    ],
)
def test_a_missing_series_is_named_and_a_second_is_awaited(first, absent, named):
    study = with_stacks(first.study, lambda s: None if absent(s) else s)
    ((kind, why),) = series_of(study).missing.items()
    assert named in why
    other = Kind.FAT if kind is MapKind.ADC else Kind.DWI
    waiting = select(with_stacks(study, lambda s: None if s.kind is other else s))
    assert waiting.need is Need.SERIES
    assert named in waiting.reason


@pytest.mark.parametrize(
    ("absent", "merged"),
    [
        (Kind.DWI, {"non-enhancing-or-necrotic": ("non-enhancing", "necrotic"), "fat": ("fat",)}),
        (Kind.T1, {"low-adc": ("enhancing", "non-enhancing"), "high-adc": ("necrotic",)}),
        (Kind.FAT, {"enhancing": ("enhancing", "novel"), "necrotic": ("necrotic",)}),
    ],
)
def test_two_maps_give_the_habitats_that_they_can_tell_apart(first, absent, merged):
    study = with_stacks(first.study, lambda s: None if s.kind is absent else s)
    found, truth = findings(study, correct_motion=False), first.anatomy.volumes_ml()
    volumes = {region.label: region.mask.volume_ml for region in found.regions}
    assert len(volumes) == 4
    for label, parts in merged.items():
        assert volumes[label] == pytest.approx(sum(truth[part] for part in parts), abs=6)
    assert "map is left out. The study has no" in found.summary
    assert "no usable" in found.report_text


def test_it_waits_for_an_outline_and_then_for_the_prior(first):
    assert select(replace(first.study, annotations=())).need is Need.MARK
    assert select(first.study, prior=None).need is Need.PRIOR


def test_it_runs_only_when_asked(first):
    assert isinstance(Habitat().select(Request(first.study, HabitatSettings(), False)), Declined)


def test_a_real_study_without_the_sequences_names_all_three(data):
    reason = select(read_studies([data / "sarcoma-thigh"])[0]).reason
    assert all(word in reason for word in ("diffusion", "Dixon", "post-contrast"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda s: rescanned(s, flip_angle_deg=20), "flip angle"),
        (lambda s: rescanned(s, repetition_time_ms=800), "repetition time"),
        (lambda s: replace(s, fat_suppressed=False), "fat suppression"),
    ],
)
def test_pre_and_post_must_be_one_sequence(first, change, named):
    study = with_stacks(first.study, lambda s: change(s) if s.series_number == 4 else s)
    assert f"differs in {named}" in series_of(study).missing[MapKind.ENHANCEMENT]


def test_series_of_another_frame_of_reference_are_not_mixed_in(first):
    def moved(stack):
        return replace(stack, frame_of_reference_uid="1.2") if stack.kind is Kind.DWI else stack

    assert (
        "another frame of reference"
        in series_of(with_stacks(first.study, moved)).missing[MapKind.ADC]
    )


def test_the_phase_nearest_the_wanted_delay_is_used(first):
    post = series_of(first.study).measured.t1[1]
    late = rescanned(copied(post, 9), acquired=post.acquisition.acquired + timedelta(minutes=4))
    assert series_of(adding(first.study, late)).measured.t1[1] is post
    assert series_of(adding(first.study, late), contrast_delay_s=420).measured.t1[1] is late


def test_dixon_water_serves_before_and_after_contrast(first):
    series = series_of(first.study)
    later = [copied(s, 9, contrast=Contrast.YES) for s in series.measured.dixon]
    study = adding(with_stacks(first.study, lambda s: None if s.kind is Kind.T1 else s), *later)
    chosen = series_of(study)
    assert chosen.measured.dixon == series.measured.dixon
    assert chosen.measured.t1 == (series.measured.dixon[0], later[0])


def test_b_values_may_come_a_series_each_and_unfit_ones_stay_out(first):
    split = with_stacks(first.study, lambda s: copied(s, int(s.b_value)) if s.b_value else s)
    assert series_of(split).b_values == (50, 600, 900)
    high = series_of(first.study).measured.diffusion[-1]
    extras = replace(high, b_value=1400, computed=True), replace(high, b_value=2500)
    assert series_of(adding(first.study, *extras)).b_values == (50, 600, 900)


def test_a_setting_prefers_the_scanners_map(first):
    scanners = copied(series_of(first.study).measured.diffusion[0], 9, kind=Kind.ADC, b_value=None)
    study = adding(first.study, scanners)
    assert series_of(study).is_fitted
    chosen = series_of(study, adc="scanner")
    assert (chosen.measured.diffusion, chosen.b_values) == ((scanners,), (50, 600, 900))


def test_without_its_own_series_the_outline_goes_to_the_post_contrast_scan(first):
    found = findings(with_stacks(first.study, lambda s: None if s.kind is Kind.T2 else s))
    assert {region.stack.series_number for region in found.regions} == {5}
    total_ml = sum(region.mask.volume_ml for region in found.regions)
    assert total_ml == pytest.approx(sum(first.anatomy.volumes_ml().values()), rel=0.03)


def test_training_regions_are_neither_tumours_nor_inputs(first, tmp_path):
    t2 = first.study.stacks[0]
    regions = {f"{k} tumour": mask for k, mask in training_regions(first.anatomy, t2.grid).items()}
    (study,) = read_studies([first.folder, write_rtstruct(tmp_path / "regions.dcm", t2, regions)])
    assert set(select(study).instances) == set(first.study.instances)


def without_diffusion_slices(case, unwanted):
    lost = {
        frame.instance
        for stack in case.study.stacks
        for index, frame in enumerate(stack.frames)
        if stack.kind is Kind.DWI and index in unwanted
    }
    return read_study([one.path for one in case.study.instances if one not in lost])


def test_a_series_that_misses_part_of_the_tumour_is_left_out(first):
    found = findings(without_diffusion_slices(first, range(9)))
    assert "of the tumour lies outside series 2" in found.summary
    assert found.details["tumours"][0]["maps"] == ["enhancement", "fat fraction"]


def test_a_missing_slice_in_the_tumour_is_declined(first):
    with pytest.raises(InputError, match="missing slices in series 2"):
        findings(without_diffusion_slices(first, [11]))


@pytest.mark.parametrize(
    ("label", "tissue"),
    [
        ("Enhancing_2", "enhancing"),
        ("NON-ENHANCING tumour", "non-enhancing"),
        ("nonenhancing", "non-enhancing"),
        ("non-enhancing necrosis", "necrotic"),
        ("Cystic", "necrotic"),
        ("fat1", "fat"),
        ("Class 4", "fat"),
        ("GTV", None),
        ("Myxoid liposarcoma", None),
        ("Sulfate", None),
    ],
)
def test_labels_are_read_as_people_write_them(label, tissue):
    assert tissue_named(label) == (tissue and LABELS.index(tissue))


@pytest.mark.parametrize("number", [2, 3, 4])
def test_the_tumour_may_be_outlined_on_any_series(first, tmp_path, number):
    stack = next(s for s in first.study.stacks if s.series_number == number)
    outline = {"GTV": tumour_mask(first.anatomy, stack.grid)}
    found = findings(annotated(first, write_rtstruct(tmp_path / "outline.dcm", stack, outline)))
    assert found.regions[0].stack.series_number == number
    volumes = {region.label: region.mask.volume_ml for region in found.regions}
    assert volumes == pytest.approx(first.anatomy.volumes_ml(), abs=4)


def test_a_caliper_gives_an_estimate(first, tmp_path):
    t2 = first.study.stacks[0]
    mark = caliper_across(tumour_mask(first.anatomy, t2.grid), "coread habitat")
    found = findings(annotated(first, write_presentation_state(tmp_path / "mark.dcm", t2, [mark])))
    assert "about" in found.summary
    assert [region.label for region in found.regions] == list(LABELS)
    assert any("semi-automatic" in note for note in found.notes)


def test_a_failed_outline_gives_no_number(first, monkeypatch):
    def failing(*arguments):
        outlined = outline_lesions(*arguments)
        failed = replace(outlined.lesions[0], growth_problem="It leaked.")
        return replace(outlined, lesions=(failed,))

    monkeypatch.setattr("pipelines.habitat.analysis.outline_lesions", failing)
    found = findings(first.study, correct_motion=False)
    assert "It leaked." in found.summary
    assert "mL" not in found.summary + found.report_text
    assert found.details["tumours"][0]["measurements"] == {}
    assert len(found.regions) == len(found.key_images) == 1


def test_an_outline_cut_off_by_its_series_gets_no_habitats(first, tmp_path):
    t2 = first.study.stacks[0]
    voxels = tumour_mask(first.anatomy, t2.grid).full()
    voxels[:14] = voxels[14]
    path = write_rtstruct(tmp_path / "outline.dcm", t2, {"GTV": Mask.of(voxels, t2.grid)})
    found = findings(annotated(first, path))
    assert "at least" in found.summary
    assert "Habitats are withheld. The lesion reaches the edge" in found.summary


def annotated(case, path):
    """The case's images with this annotation in place of its own."""
    return read_study([*(one.path for one in case.study.instances if one.modality == "MR"), path])
