"""`import coread`, and the manual's examples of it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import coread
from pipelines.tables import read_table
from tests.support.learning import coread_here, write_columns

MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "python.md").read_text()


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The folder in which the examples ran, and the names that they left."""
    folder, names = tmp_path_factory.mktemp("manual"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        for line in re.search(r"```sh\n(.*?)```", MANUAL, re.S)[1].splitlines():
            assert coread_here(*shlex.split(line)[1:]) is None
        with pytest.warns(UserWarning, match="will not activate"):
            for code in re.findall(r"```python\n(.*?)```", MANUAL, re.S):
                exec(code, names)
    return folder, names


def test_importing_is_silent_and_loads_no_library():
    script = "import sys, coread; sys.exit(bool({'numpy', 'node', 'pipelines'} & {*sys.modules}))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_result_is_the_commands_entry_with_its_masks_and_objects(manual):
    folder, names = manual
    result, out = names["result"], folder / "command"
    assert not coread_here("analyze", folder / "one/alt-0000", "--pipeline", "alt", "--out", out)
    (entry,) = json.loads((out / "findings.json").read_text())
    assert [path.name for path in names["files"]] == entry.pop("files")
    assert {key: getattr(result, key) for key in entry} == entry
    modalities = {pydicom.dcmread(folder / path).Modality for path in names["files"]}
    assert {"SEG", "SR"} <= modalities and result._repr_png_().startswith(b"\x89PNG")
    mask = names["masks"][result.regions[0]["label"]]
    voxels = sitk.GetArrayViewFromImage(mask).sum()
    assert voxels * np.prod(mask.GetSpacing()) / 1000 == pytest.approx(names["volume_ml"])


def test_a_declined_study_has_a_reason_and_no_masks(manual):
    (result,) = coread.analyze([manual[0] / "one/alt-0000"], "liver")
    assert (result.status, result.regions, result.masks()) == ("declined", [], {})
    assert "no CT" in result.reason


def test_the_examples_train_a_model_that_scores_as_it_was_validated(manual):
    names = manual[1]
    validation = names["external"]
    assert validation.predictions["class"] == [one or "" for one in names["scores"]["class"]]
    assert validation.metrics["overlap"]["can_tell"] and not validation.metrics["overlap"]["lines"]
    assert set(validation.metrics["calibration"]) == set(names["model"].card.class_counts)


def test_paths_images_and_arrays_give_the_commands_features(manual, tmp_path):
    names = manual[1]
    image, mask = (sitk.GetImageFromArray(one) for one in (names["image"], 3 * names["mask"]))
    for one, name in ((image, "image.nrrd"), (mask, "mask.nrrd")):
        one.SetSpacing((1.5, 1.5, 4))
        sitk.WriteImage(one, tmp_path / name)
    sheet = write_columns(tmp_path / "cases.csv", Image=["image.nrrd"], Mask=["mask.nrrd"])
    assert not coread_here("features", sheet, "--out", tmp_path / "out.csv")
    values = names["values"]
    assert len(values) == 1132
    assert read_table(tmp_path / "out.csv").matrix(list(values))[0].tolist() == [*values.values()]
    assert coread.features(image, mask, label=3) == values
    assert coread.features(image, names["mask"] > 0) == values
    assert coread.features(str(tmp_path / "image.nrrd"), mask) == values
    assert coread.features(image, mask, bias_correct=True) != values


CUBE = np.arange(1000.0).reshape(10, 10, 10)


@pytest.mark.parametrize(
    ("image", "mask", "options", "message"),
    [
        (CUBE, CUBE > 500, {}, "needs spacing"),
        (CUBE, CUBE > 500, {"spacing": (1, 0, 1)}, "needs spacing"),
        (CUBE, CUBE[1:] > 500, {"spacing": (1, 1, 1)}, "shape"),
        (CUBE, CUBE < 0, {"spacing": (1, 1, 1)}, "empty"),
        (CUBE, CUBE > 500, {"spacing": (1, 1, 1), "label": 2}, "no value 2"),
        (CUBE * np.nan, CUBE > 500, {"spacing": (3, 3, 3)}, "not finite"),
        ("absent.nii", "absent.nii", {}, "does not exist"),
        ("image.nii", CUBE > 500, {}, "order a file's axes"),
        ([1, 2], [1, 2], {}, "not list"),
    ],
)
def test_features_name_what_is_wrong(image, mask, options, message):
    with pytest.raises(coread.InputError, match=message):
        coread.features(image, mask, **options)
