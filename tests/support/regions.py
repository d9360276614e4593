"""A small study with round lesions, for the tests of outlines and marks."""

import itertools
from datetime import datetime

import numpy as np
import pydicom

from pipelines.contract import PipelineSettings, Request
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.anatomy import ellipsoid
from pipelines.phantoms.encoding import Image, PhantomStudy, Series
from pipelines.regions.lesions import LesionSources, all_outlines, find_lesions
from pipelines.regions.outlining import outline_lesions, outline_masks

# Rows and columns differ in number and spacing, so that swapping them cannot go unseen.
AXIAL = Grid.axial((14, 50, 61), (4.0, 1.6, 1.3), (-40, -40, -26))
CORONAL = Grid.from_steps((16, 44, 56), [(0, 3, 0), (0, 0, -1.2), (1.4, 0, 0)], (-39, -25, 26))
LEFT, RIGHT = (-16, -6, 2), (20, 14, -2)


def on_day(day):
    return datetime(2026, 2, day)


def ball(centre_mm=LEFT, radii_mm=(14, 11, 13), grid=AXIAL):
    return Mask.of(ellipsoid(grid, centre_mm, radii_mm) > 0.5, grid)


def painted(grid=AXIAL):
    lesions = ellipsoid(grid, LEFT, (14, 11, 13)) + ellipsoid(grid, RIGHT, 10)
    noise = np.random.default_rng(0).normal(0, 8, grid.shape)
    return Volume((200 + 300 * lesions + noise).astype(np.float32), grid)


def edited(path, change):
    dataset = pydicom.dcmread(path)
    change(dataset)
    dataset.save_as(path)
    return path


class Scene:
    """An axial T1 and a coronal T2 in one frame of reference, and a folder for annotations."""

    def __init__(self, folder, **series):
        images = (Image(painted(), Kind.T1), Image(painted(CORONAL), Kind.T2))
        self.images = folder / "images"
        study = PhantomStudy("REGIONS").write(
            self.images, [Series([image], **series) for image in images]
        )
        self.axial, self.coronal = study.stacks
        self._names = (folder / f"annotation-{number}.dcm" for number in itertools.count())

    def path(self):
        return next(self._names)

    def study(self, *annotations):
        (study,) = read_studies([self.images, *annotations])
        return study

    def find(self, *annotations, asked=True, pipeline="alt", **options):
        request = Request(self.study(*annotations), PipelineSettings(), asked=asked)
        return find_lesions(request, pipeline, **options)

    def lesions(self, *annotations, **options):
        sources = self.find(*annotations, **options)
        assert isinstance(sources, LesionSources), sources
        return outline_lesions(sources, self.axial, self.axial.load()).lesions

    def masks(self, *annotations):
        outlines = all_outlines(self.study(*annotations))
        return {outline.label: mask for outline, mask in outline_masks(outlines, self.axial)}

    def marks(self, *annotations):
        return [placed.mark for placed in self.find(*annotations).marks]
