import csv
import re
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from pipelines.batch.recipe import Recipe
from pipelines.batch.table import write_features
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.study import Kind
from pipelines.phantoms.annotations import write_rtstruct, write_seg
from pipelines.phantoms.encoding import Image, PhantomStudy
from pipelines.texture.radiomics import FEATURE_NAMES, extract_features
from testbed.cli import coread
from testbed.pyradiomics import disagreements, extractor

GRID = Grid.axial((12, 24, 24), (2, 2, 2))
VALUES = np.random.default_rng(0).integers(100, 900, GRID.shape).astype(np.float32)
LABELS = np.zeros(GRID.shape, dtype=np.uint8)
LABELS[2:6, 3:9, 4:9] = 1
LABELS[5:10, 12:20, 12:19] = 2
FIRST_MM3, SECOND_MM3 = "960.0", "2240.0"


def save(path, values, *, vector=False):
    image = sitk.GetImageFromArray(values, isVector=vector)
    image.SetSpacing([2] * image.GetDimension())
    sitk.WriteImage(image, path)


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "image.nii.gz", VALUES)
    save(tmp_path / "mask.nrrd", LABELS)
    return tmp_path


def read(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def extract(folder, text):
    (folder / "cases.csv").write_text(text, encoding="utf-8")
    write_features(folder / "cases.csv", folder / "out.csv", Recipe(), lambda outcome: None)
    return read(folder / "out.csv")


def numbers(row):
    return {name: float(row[name]) for name in FEATURE_NAMES}


def volumes(rows):
    return [row["original_shape_VoxelVolume"] or row["coread_problem"] for row in rows]


def test_the_command_agrees_with_pyradiomics_from_nifti_and_from_dicom(data, tmp_path):
    image, mask = (data / f"sarcoma-t1/nifti/STS_008_{kind}.nii.gz" for kind in ("image", "mask"))
    dicom = data / "sarcoma-t1/dicom/STS_008"
    (tmp_path / "cases.csv").write_text(
        f"id,Image,Mask\n007,{image},{mask}\n008,{dicom}/image,{dicom}/mask/RS.dcm\n"
        f"009,{dicom}/image,{mask}\n"
    )
    done = coread("features", tmp_path / "cases.csv", "--out", tmp_path / "new/out.csv")
    assert "3 of 3 rows" in done.stdout
    rows = read(tmp_path / "new/out.csv")
    assert list(rows[0]) == [
        "id",
        "Image",
        "Mask",
        "coread_phantom",
        "coread_problem",
        "coread_bias_correction",
        "coread_parameters",
        *FEATURE_NAMES,
    ]
    assert [(row["id"], row["coread_phantom"]) for row in rows] == [(f"00{n}", "0") for n in "789"]
    theirs = extractor()(str(image), str(mask))
    assert not disagreements(numbers(rows[0]), theirs)
    # The DICOM copy was rounded to whole numbers.
    for row in rows[1:]:
        for name in ("original_shape_MeshVolume", "wavelet-LLL_firstorder_Variance"):
            assert float(row[name]) == pytest.approx(theirs[name], rel=1e-3)


def test_bad_rows_keep_their_place_and_get_their_reasons(folder):
    save(folder / "whole.nii", VALUES)
    for name in ("whole.nii", "image.nii.gz", "mask.nrrd"):
        content = (folder / name).read_bytes()
        (folder / f"cut-{name}").write_bytes(content[: len(content) * 3 // 4])
    save(folder / "empty.nrrd", 0 * LABELS)
    save(folder / "others.nrrd", 3 * LABELS)
    save(folder / "series.nrrd", np.stack([VALUES, VALUES]))
    save(folder / "colour.nrrd", np.stack([LABELS] * 3, axis=-1), vector=True)
    header = "NRRD0004\ntype: float\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n"
    (folder / "vast.nrrd").write_text(f"{header}endian: little\n\n")
    (folder / "notes").mkdir()
    nowhere = np.eye(4)
    nowhere[0, 3] = np.nan
    nibabel.save(nibabel.Nifti1Image(VALUES, nowhere), folder / "nowhere.nii")
    reasons = {
        "absent.nii,mask.nrrd": "image does not exist",
        "image.nii.gz,": "cell is empty",
        "cut-whole.nii,mask.nrrd": "image file is damaged",
        "cut-image.nii.gz,mask.nrrd": "image file is damaged",
        "image.nii.gz,cut-mask.nrrd": "mask file is damaged",
        "image.nii.gz,mask.nrrd": FIRST_MM3,
        "image.nii.gz,empty.nrrd": "mask is empty",
        "image.nii.gz,others.nrrd": "choose from 3, 6",
        "series.nrrd,mask.nrrd": "2 volumes",
        "colour.nrrd,mask.nrrd": "colours",
        "vast.nrrd,mask.nrrd": "more than",
        "nowhere.nii,mask.nrrd": "where its voxels lie",
        "notes,mask.nrrd": "No DICOM study",
        "image.nii.gz,notes": "must be NIfTI",
    }
    lines = [f"{number},{files}" for number, files in enumerate(reasons)]
    (folder / "cases.csv").write_text("\n".join(["id,Image,Mask", *lines]))
    done = coread("features", folder / "cases.csv", "--out", folder / "out.csv", check=False)
    assert done.returncode == 1
    assert "No features for line 2: the image does not exist" in done.stderr
    assert "1 of 14 rows" in done.stdout
    rows = read(folder / "out.csv")
    assert [row["id"] for row in rows] == [str(number) for number in range(len(reasons))]
    for found, reason in zip(volumes(rows), reasons.values(), strict=True):
        assert reason in found


def test_a_table_as_people_save_it(folder):
    shutil.copy(folder / "image.nii.gz", folder / "IMAGE.NII.GZ")
    text = "\ufeffOur cases;;\r\n\r\nnote;IMAGE;mask\r\n=1+1;IMAGE.NII.GZ; mask.nrrd\r\n;;\r\n"
    (row,) = extract(folder, text)
    assert row["note"] == "'=1+1"
    assert numbers(row) == extract_features(Volume(VALUES, GRID), Mask.of(LABELS == 1, GRID))


def test_a_table_without_masks_is_refused_and_the_old_output_kept(folder):
    (folder / "out.csv").write_text("old")
    with pytest.raises(InputError, match="no column named 'Mask'"):
        extract(folder, "Image,id\nimage.nii.gz,1\n")
    assert (folder / "out.csv").read_text() == "old"


def test_its_own_output_can_be_run_again(folder):
    first = extract(folder, "Image,Mask,coread_phantom\nimage.nii.gz,mask.nrrd,yes\n")
    assert first[0]["coread_phantom"] == "1"
    assert extract(folder, (folder / "out.csv").read_text()) == first


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["2", "", "1"], [SECOND_MM3, FIRST_MM3, FIRST_MM3]),
        (["2", "4", "1.5"], [SECOND_MM3, "no value 4", "not a whole number"]),
        (["2", "2.0", "0"], [SECOND_MM3, SECOND_MM3, "Label '0' picks no structure"]),
        (["2", "lipoma", "3"], [SECOND_MM3, "picks no structure", "picks no structure"]),
    ],
)
def test_label_picks_a_value_of_the_mask_or_the_row_is_refused(folder, labels, expected):
    lines = [f"image.nii.gz,mask.nrrd,{label}" for label in labels]
    rows = extract(folder, "\n".join(["Image,Mask,Label", *lines]))
    assert [row["Label"] for row in rows] == labels
    assert all(part in found for part, found in zip(expected, volumes(rows), strict=True))


def test_a_diagnosis_beside_masks_of_one_structure_is_passed_over_aloud(folder):
    save(folder / "one.nrrd", 255 * (LABELS == 2).astype(np.uint8))
    lines = [f"image.nii.gz,one.nrrd,{label}" for label in ("0", "1", "ALT", "255")]
    (folder / "cases.csv").write_text("\n".join(["Image,Mask,Label", *lines]))
    done = coread("features", folder / "cases.csv", "--out", folder / "out.csv")
    assert volumes(read(folder / "out.csv")) == [SECOND_MM3] * 4
    assert re.findall(r"Line (\d): Label was not used", done.stderr) == ["2", "3", "4"]


@pytest.mark.parametrize("layout", ["one layer", "two layers", "before 4.11"])
def test_slicer_segments_are_picked_by_name(folder, layout):
    layers = np.stack([LABELS == 1, LABELS == 2], axis=-1).astype(np.uint8)
    flat = layout == "one layer"
    image = sitk.GetImageFromArray(LABELS if flat else layers, isVector=not flat)
    image.SetSpacing([2] * 3)
    for at, name in enumerate(["Müscle", "Tumour"]):
        image.SetMetaData(f"Segment{at}_Name", name)
        if layout != "before 4.11":
            image.SetMetaData(f"Segment{at}_Layer", str(0 if flat else at))
            image.SetMetaData(f"Segment{at}_LabelValue", str(at + 1 if flat else 1))
    sitk.WriteImage(image, folder / "s.seg.nrrd")
    expected = {
        "s.seg.nrrd,MÜSCLE,": FIRST_MM3,
        "s.seg.nrrd,Tumour,": SECOND_MM3,
        "s.seg.nrrd,,": SECOND_MM3,
        "s.seg.nrrd,,Müscle": FIRST_MM3,
        "s.seg.nrrd,Fat,": "no segment named 'Fat'; choose from 1 'Müscle'",
        "mask.nrrd,Tumour,": "no segment named 'Tumour'",
        "mask.nrrd,2,": SECOND_MM3,
    }
    lines = [f"image.nii.gz,{cells}" for cells in expected]
    rows = extract(folder, "\n".join(["Image,Mask,Segment,Label", *lines]))
    for part, found in zip(expected.values(), volumes(rows), strict=True):
        assert part in found


@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_label_is_honoured_or_refused_for_dicom_outlines(tmp_path, write):
    study = PhantomStudy("PHANTOM-1").write(tmp_path / "s", [Image(Volume(VALUES, GRID), Kind.T1)])
    masks = {"Muscle": Mask.of(LABELS == 1, GRID), "GTV": Mask.of(LABELS == 2, GRID)}
    write(tmp_path / "o.dcm", study.stacks[0], masks)
    expected = {
        "2,,": SECOND_MM3,
        "1,,": FIRST_MM3 if write is write_seg else "but the lesion is 2 'GTV'",
        "1,Muscle,": FIRST_MM3,
        "1,GTV,": "pick different structures",
        "3,,": "no value 3",
        ",,1": "channel 1",
    }
    lines = [f"s,o.dcm,{cells}" for cells in expected]
    rows = extract(tmp_path, "\n".join(["Image,Mask,Label,Segment,Label_channel", *lines]))
    for part, found in zip(expected.values(), volumes(rows), strict=True):
        assert part in found
    # A diagnosis of 1 must not turn into the first structure.
    rows = extract(tmp_path, "Image,Mask,Label\ns,o.dcm,0\ns,o.dcm,1")
    assert volumes(rows)[0] == SECOND_MM3 and "but the lesion is" in volumes(rows)[1]


@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_an_outline_that_runs_past_the_images_gets_no_features(tmp_path, write):
    labels = (LABELS == 2).copy()
    labels[1:3, 3:9, 4:9] = True
    study = PhantomStudy("PHANTOM-1").write(tmp_path / "s", [Image(Volume(VALUES, GRID), Kind.T1)])
    (stack,) = study.stacks
    write(tmp_path / "o.dcm", stack, {"GTV": Mask.of(labels, GRID)})
    kept = {"just": range(1, 10), "top": range(9), "focus": range(4, 12), "one": [6], "side": []}
    for name, slices in kept.items():
        (tmp_path / name).mkdir()
        for index in slices:
            shutil.copy(stack.frames[index].instance.path, tmp_path / name)
    for index, frame in enumerate(stack.frames):
        dataset = frame.instance.dataset()
        dataset.PixelData, dataset.Columns = dataset.pixel_array[:, :18].tobytes(), 18
        dataset.save_as(tmp_path / "side" / f"{index}.dcm")
    rows = extract(tmp_path, "\n".join(["Image,Mask", *(f"{name},o.dcm" for name in kept)]))
    assert volumes(rows) == ["2720.0", *["the mask reaches outside the image"] * 4]


def test_masks_as_editors_save_them(folder):
    save(folder / "white.mha", 255 * (LABELS == 2).astype(np.uint8))
    layers = np.stack([LABELS == 1, LABELS == 2], axis=-1).astype(np.uint8)
    save(folder / "layers.seg.nrrd", layers, vector=True)
    save(folder / "once.nrrd", LABELS[None])
    save(folder / "flat.nii", VALUES[3])
    save(folder / "flat-mask.nii", LABELS[3])
    rows = extract(
        folder,
        "Image,Mask,Label_channel\nimage.nii.gz,white.mha,\nimage.nii.gz,layers.seg.nrrd,1\n"
        "image.nii.gz,once.nrrd,\nflat.nii,flat-mask.nii,\nimage.nii.gz,mask.nrrd,1\n",
    )
    assert volumes(rows) == [
        SECOND_MM3,
        SECOND_MM3,
        FIRST_MM3,
        "120.0",
        "the mask has no channel 1",
    ]


@pytest.mark.parametrize("write", [write_seg, write_rtstruct])
def test_dicom_outlines_are_picked_by_name_and_phantoms_are_marked(tmp_path, write):
    images = [Image(Volume(values, GRID), Kind.T1) for values in (VALUES[::-1], VALUES)]
    study = PhantomStudy("PHANTOM-1").write(tmp_path / "study", images)
    masks = {"Oedema": Mask.of(LABELS == 2, GRID), "GTV": Mask.of(LABELS == 1, GRID)}
    write(tmp_path / "outline.dcm", study.stacks[1], masks)
    lines = [f"study,outline.dcm,{name}" for name in ("", "oedema", "liver")]
    rows = extract(tmp_path, "\n".join(["Image,Mask,Segment", *lines]))
    for row, mask in zip(rows, (masks["GTV"], masks["Oedema"]), strict=False):
        assert row["coread_phantom"] == "1"
        assert not disagreements(numbers(row), extract_features(Volume(VALUES, GRID), mask))
    assert "1 'Oedema', 2 'GTV'" in rows[2]["coread_problem"]
