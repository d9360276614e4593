"""Liver: attenuation.

Three ellipses are compared with the stored pixels inside them. The cyst note, the steatosis note
and the classifier have no figure from patients with a proven answer.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydicom import dcmread
from skimage.draw import ellipse

from pipelines.imaging.reading import read_study
from pipelines.phantoms.annotations import write_presentation_state
from pipelines.regions.marks import Mark, Shape
from testbed import DATA
from testbed.cli import coread
from validation.figures import DataSet, Figure, Used, single

HCC = DataSet("HCC", "Non-enhanced CT, TCIA HCC-TACE-Seg (Moawad et al.). CC BY 4.0")
_FOLDER = DATA / "liver-ct" / "HCC_007"
_ELLIPSES = [(8, 215, 115, 45.3, 35.6), (8, 218, 78, 9.4, 12.2), (6, 125, 300, 14.5, 20.3)]


def run() -> Iterator[Figure]:
    errors_hu = np.abs([_errors_hu(*place) for place in _ELLIPSES]).max(axis=0)
    for name, error_hu in zip(("mean", "SD"), errors_hu, strict=True):
        yield Figure(
            f"Largest error in an ellipse's {name}, HU", single(error_hu), HCC, 1, Used.YES
        )


def _errors_hu(index: int, row: int, column: int, down: float, along: float) -> list[float]:
    (stack,) = read_study([_FOLDER]).stacks
    ends = np.add((row, column), [(-down, 0), (down, 0), (0, -along), (0, along)])
    mark = Mark.on_slice(stack.grid, index, Shape.ELLIPSE, ends, "coread liver")
    with TemporaryDirectory() as scratch:
        saved = write_presentation_state(Path(scratch, "mark.dcm"), stack, [mark])
        coread("analyze", _FOLDER, saved, "--out", Path(scratch, "out"))
        (entry,) = json.loads(Path(scratch, "out", "findings.json").read_text())
    measured = entry["regions"][0]["measurements"]
    image = dcmread(stack.frames[index].instance.path)
    hu = image.pixel_array[ellipse(row, column, down, along)] * image.RescaleSlope
    hu += image.RescaleIntercept
    return [measured["mean_hu"] - hu.mean(), measured["sd_hu"] - hu.std()]
