"""`coread.features`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from coread._shared import StrPath
from pipelines.batch.cases import load_case
from pipelines.batch.picking import StructureQuery
from pipelines.batch.recipe import Recipe
from pipelines.errors import InputError

Source: TypeAlias = StrPath | sitk.Image | NDArray[Any]


def features(
    image: Source,
    mask: Source,
    *,
    spacing: Sequence[float] | None = None,
    label: int | str | None = None,
    params: StrPath | Mapping[str, Any] | None = None,
    bias_correct: bool = False,
) -> dict[str, float]:
    """Compute the 1132 radiomic features of one structure, under PyRadiomics' names.

    `image` and `mask` are paths, as in a row of `coread features`, SimpleITK images or arrays. An
    image array needs `spacing`, in millimetres and in the order of its axes: slices, rows, columns.
    `label` picks one of several structures, by value or by name. `bias_correct` applies N4 first.
    `params`, a PyRadiomics parameter file or its content, asks for other features.
    """
    recipe = Recipe(params, bias_correct=bias_correct)
    if isinstance(image, np.ndarray):
        if not isinstance(mask, np.ndarray):
            raise InputError("An array has no place in the patient, so its mask must be one too")
        image = _of_array(image, "image")
        image.SetSpacing(_spacing_of(spacing, image.GetDimension()))
    elif spacing is not None:
        raise InputError("spacing is for arrays; this image has its own")
    if isinstance(mask, np.ndarray):
        mask = _laid_on(mask, image)
    case = load_case(_source(image, "image"), _source(mask, "mask"), recipe.query(_query(label)))
    return recipe.measure(case)


def _source(given: StrPath | sitk.Image, role: str) -> Path | sitk.Image:
    if isinstance(given, sitk.Image):
        return given
    if not isinstance(given, str | os.PathLike):
        kind = type(given).__name__
        raise InputError(f"The {role} must be a path, a SimpleITK image or an array, not {kind}")
    if not Path(given).exists():
        raise InputError(f"The {role} {given} does not exist")
    return Path(given)


def _of_array(array: NDArray[Any], role: str) -> sitk.Image:
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"The {role} must be an array of real numbers with two or three axes")
    native = array.astype(np.promote_types(array.dtype, np.uint8), copy=False)
    return sitk.GetImageFromArray(native.astype(np.float32) if native.dtype == "f2" else native)


def _spacing_of(spacing: Sequence[float] | None, axes: int) -> list[float]:
    steps_mm = np.array(() if spacing is None else spacing, float)
    if steps_mm.shape != (axes,) or not (np.isfinite(steps_mm) & (steps_mm > 0)).all():
        raise InputError(
            f"This array needs spacing=, {axes} lengths in mm in the order of its axes"
        )
    return list(steps_mm[::-1].tolist())


def _laid_on(mask: NDArray[Any], image: StrPath | sitk.Image) -> sitk.Image:
    if not isinstance(image, sitk.Image):
        raise InputError(
            "Libraries order a file's axes differently, so a mask array needs the image as an "
            "array or a SimpleITK image"
        )
    if mask.shape != (shape := image.GetSize()[::-1]):
        raise InputError(f"The mask has the shape {mask.shape}, and the image {shape}")
    laid = _of_array(mask, "mask")
    laid.CopyInformation(image)
    return laid


def _query(label: int | str | None) -> StructureQuery:
    if label is None or isinstance(label, str):
        return StructureQuery(segment=label or "")
    return StructureQuery(label=str(label), number=label)
