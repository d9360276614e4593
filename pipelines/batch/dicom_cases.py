"""Finds the image and the lesion of a case that is given as DICOM."""

from pathlib import Path

import numpy as np
from pydicom.uid import RTStructureSetStorage

from pipelines.batch.picking import Pick, Structure, StructureQuery, pick
from pipelines.errors import InputError
from pipelines.imaging import Mask, Stack, Study, Volume, read_study
from pipelines.regions.annotation import Outline
from pipelines.regions.geometry.planes import reaches_outside
from pipelines.regions.lesions import LesionSources, all_outlines, is_drawn_on
from pipelines.regions.outlining import outline_lesions, outline_planes
from pipelines.regions.readers.annotations import read_annotations
from pipelines.texture.preparation import IntegerVolume


def load_series(image: Path) -> tuple[Volume, bool]:
    """The volume under a mask file, and whether it is a phantom."""
    study = _read(image.resolve())
    stack = _choose_stack(study, image.resolve(), None)
    if stack.gaps:
        raise InputError("one or more slices are missing from the series")
    return _load(stack), study.holds_phantom


def load_outlined_series(
    image: Path, mask: Path, query: StructureQuery
) -> tuple[Volume, Mask, Pick, bool]:
    """The volume, the outline that `query` picks, and whether it is a phantom."""
    image, mask = image.resolve(), mask.resolve()
    study = _read(image, mask)
    outline, picked = _choose_outline(study, mask, query)
    stack = _choose_stack(study, image, outline)
    if reaches_outside(outline_planes(outline, stack), stack.grid):
        raise InputError("the mask reaches outside the image")
    volume = _load(stack)
    (lesion,) = outline_lesions(LesionSources(outlines=(outline,)), stack, volume).lesions
    return volume, lesion.mask, picked, study.holds_phantom


def _load(stack: Stack) -> Volume:
    """Whole numbers are marked as such, so that DICOM gives the features of its NIfTI copy."""
    volume, first = stack.load(), stack.frames[0].stored()
    kind = first.pixels.format.dtype.kind
    if kind == "f" or not all(np.array_equal(plane, np.trunc(plane)) for plane in volume.values):
        return volume
    is_signed = kind == "i" or first.scale.intercept < 0
    return IntegerVolume(volume.values, volume.grid, np.dtype(np.int32 if is_signed else np.uint32))


def _read(*paths: Path) -> Study:
    study = read_study(paths)
    if study.conflict:
        raise InputError(study.conflict)
    if not study.stacks:
        reasons = "".join(f": {skipped.reason}" for skipped in study.skipped[:1])
        raise InputError(f"the DICOM files hold no series of slices{reasons}")
    return study


def _choose_outline(study: Study, within: Path, query: StructureQuery) -> tuple[Outline, Pick]:
    every = [o for o in all_outlines(study) if o.instance.path.is_relative_to(within)]
    if not every:
        problems = [item.problem for item in read_annotations(study).values() if item.problem]
        raise InputError(next(iter(problems), "the mask is no SEG or RTSTRUCT with an outline"))
    structures = [Structure(one.number, one.label, one.meaning) for one in every]
    hidden = any(one.instance.sop_class_uid == RTStructureSetStorage for one in every)
    try:
        picked = pick(query, structures, hides_numbers=hidden)
    except InputError as error:
        several = len({one.instance for one in every}) > 1
        raise InputError(f"{error}{'. Give one file as the mask' * several}") from None
    return every[picked.index], picked


def _choose_stack(study: Study, within: Path, outline: Outline | None) -> Stack:
    """The only stack under `within`, or else the only one there that the outline was drawn on."""
    stacks = [s for s in study.stacks if s.instances[0].path.is_relative_to(within)]
    drawn_on = [stack for stack in stacks if outline and is_drawn_on(outline, stack)]
    if len(drawn_on or stacks) != 1:
        raise InputError(f"the image holds {len(stacks)} series of slices; give the folder of one")
    return (drawn_on or stacks)[0]
