"""A sheet of images and masks is measured as the service measures the same study in DICOM."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from pipelines.alt.phantom import write_phantom
from pipelines.errors import InputError
from pipelines.imaging import Volume, read_study
from pipelines.learning import Task
from pipelines.regions.lesions import all_outlines
from pipelines.regions.outlining import outline_masks
from pipelines.registry import load_pipeline
from testbed.itk import to_image
from tests.support.alt import measure_study
from tests.support.learning import write_columns


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def cohort_of(name, sheet, **options):
    pipeline = load_pipeline(name)
    trainer = pipeline.trainer(pipeline.settings_type())
    task = Task(data=sheet, options=trainer.options_type(**options), cache=sheet.parent / "cache")
    task, left_out = replace(task).recording()
    return trainer.read_cohort(task), left_out


def export(folder, volume, voxels, order, suffix=".nii.gz"):
    for name, values in (("image", volume.values), ("mask", voxels.astype(np.uint8))):
        image = sitk.DICOMOrient(to_image(Volume(values, volume.grid)), order)
        sitk.WriteImage(image, folder / f"{name}-{order}{suffix}")
    return f"image-{order}{suffix}", f"mask-{order}{suffix}"


@pytest.fixture(scope="module")
def thigh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thigh")
    write_phantom(folder / "dicom", 103, matrix=64)
    measured = measure_study(read_study([folder / "dicom"]))
    return folder, measured.volume, measured.lesions[0]


def test_alt_features_are_the_services_in_any_order_of_axes(thigh):
    folder, volume, item = thigh
    voxels = 2 * item.lesion.mask.full()
    pairs = [export(folder, volume, voxels, order) for order in ("LPS", "LAS", "IRA")]
    pairs += [("absent.nii", pairs[0][1])]
    images, masks = zip(*pairs, strict=True)
    columns = {"Image": images, "Mask": masks, "Label": [2] * 4, "diagnosis": ["ALT"] * 4}
    cohort, left_out = cohort_of("alt", write_columns(folder / "a.csv", **columns), grown=False)
    assert [(one.line, one.reason[:24]) for one in left_out] == [(5, "the image does not exist")]
    assert cohort.labels.tolist() == ["ALT"] * 3 and not cohort.holds_phantom
    for values in cohort.values:
        np.testing.assert_allclose(values, list(item.features.values()), rtol=1e-3, atol=1e-6)


def test_a_changed_mask_is_measured_again_and_scope_applies(thigh):
    folder, volume, item = thigh
    voxels = item.lesion.mask.full()
    image, mask = export(folder, volume, voxels, "LPS", ".mhd")
    sheet = write_columns(folder / "b.csv", Image=[image], Mask=[mask], Label=["lipoma"])
    assert cohort_of("alt", sheet, grown=False)[0].labels.tolist() == ["lipoma"]
    voxels[:] = voxels[item.lesion.mask.largest_slice]  # it now runs off both ends
    export(folder, volume, voxels, "LPS", ".mhd")
    with pytest.raises(InputError, match="no usable case"):
        cohort_of("alt", sheet, grown=False)


def test_liver_features_are_the_services(tmp_path):
    load_pipeline("liver").write_phantom(tmp_path / "dicom", 103)
    sheet = write_columns(tmp_path / "a.csv", study=["dicom"], label=["hcc"])
    study = read_study([tmp_path / "dicom"])
    ((_, drawn),) = outline_masks(all_outlines(study), study.stacks[0])
    image, mask = export(tmp_path, study.stacks[0].load(), drawn.full(), "RAS", ".nrrd")
    columns = {"Image": [image, "dicom"], "Mask": [mask] * 2, "label": ["hcc"] * 2}
    cohort, _ = cohort_of("liver", write_columns(tmp_path / "b.csv", **columns))
    assert cohort.is_phantom.tolist() == [False, True]
    np.testing.assert_allclose(cohort.values, cohort_of("liver", sheet)[0].values[[0, 0]], 1e-5)


def test_a_pipeline_of_several_series_says_what_it_needs(tmp_path):
    sheet = write_columns(tmp_path / "a.csv", Image=["a.nii"], Mask=["b.nii"])
    with pytest.raises(InputError, match="more than one image and a mask"):
        cohort_of("habitat", sheet)
