import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from pipelines.alt.analysis import with_features
from pipelines.alt.phantom import paint_thigh, write_phantom
from pipelines.alt.pipeline import Alt, AltSettings
from pipelines.contract import Declined, Need, Ready, Request, Waiting, with_fitting_model
from pipelines.errors import InputError
from pipelines.findings import Origin
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.annotations import write_rtstruct
from pipelines.phantoms.encoding import Image, PhantomStudy, Series
from pipelines.regions.outlining import regrown
from pipelines.texture.names import FEATURE_NAMES
from testbed.ports import free_port
from testbed.service import Service
from tests.support.alt import measure_study


def request_for(*paths, asked=False):
    (study,) = read_studies(paths)
    return Request(study, AltSettings(), asked=asked)


def analyse(*paths, asked=False):
    request = request_for(*paths, asked=asked)
    ready = Alt().select(request)
    assert isinstance(ready, Ready), ready
    return Alt().run(with_fitting_model(Alt(), request), ready.inputs)


@pytest.fixture(scope="module")
def thigh():
    return paint_thigh(1, matrix=64)


def test_the_real_thigh_has_one_lesion_of_365_ml_on_t1(data):
    findings = analyse(data / "sarcoma-thigh")
    (region,) = findings.regions
    assert (region.label, region.stack.kind) == ("GTV_Mass", Kind.T1)
    entry = json.loads(json.dumps(findings.as_json()))["regions"][0]
    assert entry["measurements"]["volume_ml"] == pytest.approx(365, rel=0.02)
    assert tuple(entry["details"]["features"]) == tuple(FEATURE_NAMES)
    assert findings.conclusion is None
    assert not region.probabilities
    panels = findings.key_images[0].panels
    assert all(panel.overlays[0].mask.full()[panel.index].any() for panel in panels)
    assert [panel.caption for panel in panels] == [
        "Axial, series 11, image 17",  # the 24th in the stack
        *("Coronal reformat", "Sagittal reformat", "The whole slice"),
        *("First slice, image 10", "Last slice, image 29"),
    ]
    assert findings.dictated == (
        "The lesion (series 11, image 17) measures 93 × 70 × 104 mm, 365 mL."
    )


def test_a_phantom_is_measured_as_its_truth_says(tmp_path):
    truth = write_phantom(tmp_path, 3, matrix=64)
    (region,) = analyse(tmp_path).regions
    assert region.mask.volume_ml == pytest.approx(truth["volume_ml"])
    assert region.origin is Origin.MANUAL
    assert request_for(tmp_path).study.is_phantom


def test_a_marked_phantom_is_reported_as_an_estimate(tmp_path):
    truth = write_phantom(tmp_path, 1, drawn="mark", matrix=96)
    findings = analyse(tmp_path, asked=True)
    (region,) = findings.regions
    assert region.origin is Origin.SEMIAUTOMATIC
    assert region.mask.volume_ml == pytest.approx(truth["volume_ml"], rel=0.2)
    assert "90% interval" in findings.summary
    assert any("semi-automatic" in note for note in region.notes)
    assert isinstance(Alt().select(request_for(tmp_path)), Declined)


def test_only_the_plain_t1_is_taken(tmp_path, thigh):
    plain = Image(thigh.volume, Kind.T1)
    study = PhantomStudy("P").write(
        tmp_path,
        [
            Image(thigh.volume, Kind.T2),
            plain,
            replace(plain, fat_suppressed=True),
            Series([plain], contrast=True),
        ],
    )
    write_rtstruct(tmp_path / "outline.dcm", study.stacks[3], {"Lipoma": thigh.tumour})
    ready = Alt().select(request_for(tmp_path))
    assert ready.inputs.stack.series_number == 2
    assert [choice.chosen for choice in ready.choices] == [False, True, False, False]
    assert "fat-suppressed" in ready.choices[2].reason
    assert "contrast" in ready.choices[3].reason
    assert {item.modality for item in ready.instances} == {"MR", "RTSTRUCT"}
    assert len(ready.instances) == len(ready.inputs.stack.instances) + 1


def test_of_two_stations_the_one_with_the_whole_lesion_is_taken(tmp_path, thigh):
    middle = thigh.tumour.corner[0] + len(thigh.tumour.voxels) // 2
    parts = [thigh.volume, thigh.volume.cropped(np.s_[:middle, :, :])]
    study = PhantomStudy("P").write(
        tmp_path, [Image(thigh.volume, Kind.T2), *(Image(part, Kind.T1) for part in parts)]
    )
    write_rtstruct(tmp_path / "outline.dcm", study.stacks[0], {"Lipoma": thigh.tumour})
    assert Alt().select(request_for(tmp_path)).inputs.stack.series_number == 2


def test_what_is_missing_is_waited_for_only_when_asked(tmp_path, thigh):
    PhantomStudy("P").write(tmp_path / "t2", [Image(thigh.volume, Kind.T2)])
    PhantomStudy("P").write(tmp_path / "t1", [Image(thigh.volume, Kind.T1)])
    PhantomStudy("P").write(tmp_path / "ct", [Image(thigh.volume, Kind.CT)])
    for folder, need in (("t2", Need.SERIES), ("t1", Need.MARK)):
        answer = Alt().select(request_for(tmp_path / folder, asked=True))
        assert isinstance(answer, Waiting)
        assert answer.need is need
        assert isinstance(Alt().select(request_for(tmp_path / folder)), Declined)
    assert isinstance(Alt().select(request_for(tmp_path / "ct", asked=True)), Declined)


def test_a_lesion_too_small_for_texture_is_still_measured(tmp_path, thigh):
    study = PhantomStudy("P").write(tmp_path, [Image(thigh.volume, Kind.T1)])
    speck = Mask(np.ones((1, 1, 1), bool), thigh.volume.grid, (4, 30, 30))
    masks = {"Lesion 1": speck, "Lesion 2": thigh.tumour}
    write_rtstruct(tmp_path / "outline.dcm", study.stacks[0], masks)
    findings = analyse(tmp_path)
    assert [region.label for region in findings.regions] == list(masks)
    assert findings.summary.startswith("The largest of 2 lesions")
    assert len(findings.key_images) == 2


def test_what_the_summary_says_of_a_lesion_is_not_in_its_notes_too(tmp_path, thigh):
    study = PhantomStudy("P").write(tmp_path, [Image(thigh.volume, Kind.T1)])
    muscle = Mask(np.ones((4, 5, 5), bool), thigh.volume.grid, (2, 42, 28))
    context, withheld = "In a published surgical cohort", "The class is withheld"

    def said(**masks):
        write_rtstruct(tmp_path / "outline.dcm", study.stacks[0], masks)
        findings = analyse(tmp_path, asked=True)
        return findings.summary, *(" ".join(region.notes) for region in findings.regions)

    summary, notes = said(Lesion1=thigh.tumour)
    assert context in summary and context not in notes
    summary, fatty_notes, muscle_notes = said(Lesion1=thigh.tumour, Lesion2=muscle)
    assert summary.startswith("Of 2 lesions, Lesion2") and withheld not in muscle_notes
    assert summary.endswith("including a sarcoma, is not excluded.")
    assert context in fatty_notes and context not in summary


def test_training_can_measure_outlines_as_if_they_had_been_grown(tmp_path):
    write_phantom(tmp_path, 5, matrix=64)
    study = request_for(tmp_path).study
    measured = measure_study(study)
    (drawn,) = measured.lesions
    grown = with_features(regrown(drawn.lesion, measured.volume), measured.corrected)
    assert grown.lesion.origin is Origin.SEMIAUTOMATIC
    assert grown.features != drawn.features
    assert grown.lesion.mask.volume_ml == pytest.approx(drawn.lesion.mask.volume_ml, rel=0.25)
    (tmp_path / "outline.dcm").unlink()
    with pytest.raises(InputError, match="No lesion"):
        measure_study(request_for(tmp_path).study)


def test_the_same_seed_gives_the_same_files(tmp_path):
    def files():
        shutil.rmtree(tmp_path)
        write_phantom(tmp_path, 2, matrix=32)
        return {path: path.read_bytes() for path in tmp_path.rglob("*.dcm")}

    assert files() == files()


def test_the_two_classes_differ_in_size_but_overlap():
    volumes = {"alt": [], "lipoma": []}
    for seed in range(24):
        thigh = paint_thigh(seed, matrix=32)
        volumes[thigh.label].append(thigh.tumour.volume_ml)
    assert np.median(volumes["alt"]) > 1.5 * np.median(volumes["lipoma"])
    assert min(volumes["alt"]) < max(volumes["lipoma"])


def test_a_pacs_that_is_down_does_not_hold_up_a_result(tmp_path):
    write_phantom(tmp_path / "study", 3, matrix=48)
    with Service(
        tmp_path / "service",
        archive={"address": f"DOWN@127.0.0.1:{free_port()}"},
        routing={"wait_for_prior_s": 3600, "wait_for_series_s": 1},
        work={"pipelines": ["alt"]},
    ) as service:
        service.push(tmp_path / "study", to="COREAD_ALT")
        findings = service.findings(service.finished_job("alt"))
    assert findings["status"] == "done" and "could not be searched" in findings["notes"][-1]
