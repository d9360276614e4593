"""Findings rule 9, from a saved mark to the files, in each pipeline that grows masses."""

import json

from pydicom import dcmread

from pipelines import codes
from pipelines.alt.phantom import write_phantom
from pipelines.habitat.anatomy import draw_anatomy
from pipelines.habitat.phantom import BASELINE
from pipelines.imaging.reading import read_study
from pipelines.phantoms.annotations import write_presentation_state
from pipelines.regions.marks import Mark, Shape
from testbed.habitats import Case
from tests.support.habitats import COARSE
from tests.support.learning import coread_here


def assert_no_lesion(images, stack, mark, folder):
    saved = write_presentation_state(folder / "mark.dcm", stack, [mark])
    coread_here("analyze", *images, saved, "--out", folder / "out")
    (entry,) = json.loads((folder / "out/findings.json").read_text())
    region = entry["regions"][0]
    assert "Growing" in " ".join([*region["notes"], entry["summary"]])
    assert not {"volume_ml", "longest_diameter_mm"} & set(region["measurements"])
    results = [*map(dcmread, (folder / "out").rglob("*.dcm"))]
    assert "SR" in [result.Modality for result in results]
    for result in results:
        values = {item.value for item in result.iterall() if item.keyword == "CodeValue"}
        assert not {codes.LESION.value, codes.MASS.value} & values
        assert region["label"] not in [
            one.SegmentLabel for one in result.get("SegmentSequence", [])
        ]


def test_a_caliper_in_normal_liver(data, tmp_path):
    images = [data / "liver-ct/HCC_007"]
    (stack,) = read_study(images).stacks
    mark = Mark.on_slice(stack.grid, 6, Shape.LINE, [(125, 280), (125, 320)], "coread liver")
    assert_no_lesion(images, stack, mark, tmp_path)


def too_short(stack, pipeline):
    index, row, column = (size // 2 for size in stack.grid.shape)
    ends = [(row, column), (row, column + 3)]
    return Mark.on_slice(stack.grid, index, Shape.LINE, ends, f"coread {pipeline}")


def test_alt(tmp_path):
    write_phantom(tmp_path / "in", 1, drawn="nothing", matrix=64)
    stack = read_study([tmp_path / "in"]).stacks[0]
    assert_no_lesion([tmp_path / "in"], stack, too_short(stack, "alt"), tmp_path)


def test_habitat(tmp_path):
    study = Case(tmp_path / "in", draw_anatomy(40), COARSE, started=BASELINE).study
    images = {instance.path for stack in study.stacks for instance in stack.instances}
    assert_no_lesion(images, study.stacks[0], too_short(study.stacks[0], "habitat"), tmp_path)
