"""A lesion's radiomic features, named and valued as by PyRadiomics 3.0.1."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines import imaging
from pipelines.errors import InputError
from pipelines.imaging import Grid, Mask, Volume
from pipelines.parallel import thread_count
from pipelines.texture.features.classes import intensity_features
from pipelines.texture.features.discretisation import PaddedRegion
from pipelines.texture.features.shape import shape_2d_features, shape_features
from pipelines.texture.filters.images import filtered
from pipelines.texture.names import FEATURE_NAMES, PREPROCESSING, SHAPE_CLASSES
from pipelines.texture.parameters import DEFAULT, ExtractionParameters
from pipelines.texture.preparation import PreparedLesion, prepare
from pipelines.texture.settings import ImageSettings

__all__ = ["FEATURE_NAMES", "PREPROCESSING", "extract_features", "warm"]

_WORTH_THREADS = 5_000
"""Voxels. In a smaller lesion most of the time is Python's, and threads only get in its way."""
_NOISE = 1e-10
"""Of a normalised image's scale, or else of the largest magnitude around the lesion."""

_ByClass = dict[str, dict[str, float]]
_Image = tuple[str, NDArray[Any], PaddedRegion, ImageSettings]


def extract_features(
    volume: Volume, mask: Mask, parameters: ExtractionParameters = DEFAULT
) -> dict[str, float]:
    """Computes `parameters.feature_names` of one lesion, all finite. The mask may have any grid.

    Raises `InputError` for a lesion that is too small to have texture, or not within the image.
    """
    filters = list(parameters.image_types) != ["Original"]
    prepared = prepare(volume, mask, parameters.setting, filters=filters)
    lesion, setting = prepared.lesion, parameters.setting
    scale = setting.normalize_scale if setting.normalize else abs(prepared.image[lesion.box]).max()

    def describe(image: _Image) -> tuple[str, list[float]]:
        prefix, values, region, settings = image
        # Where the image is flat, filters leave rounding noise around zero, which is a bin's edge.
        values[np.abs(values) < _NOISE * scale] = 0
        found = intensity_features(
            region, values, lesion.grid.spacing_mm, settings, parameters.classes
        )
        return prefix, _asked_for(found, parameters)

    threads = np.count_nonzero(lesion.voxels) > _WORTH_THREADS and thread_count() > 1
    if (
        "shape2D" in parameters.classes
        and (slices := lesion.voxels.shape[setting.force_2d_dimension]) > 1
    ):
        raise InputError(f"shape2D needs a mask on one slice, and this one spans {slices}")
    with ThreadPoolExecutor(2) as pool:
        described = (pool.map if threads else map)(describe, _images(prepared, parameters))
        values = _asked_for(_shapes(prepared, parameters), parameters)
        by_image = dict(described)
    for image in parameters.images:
        values += by_image.get(image, ())
    if not math.isfinite(sum(values)):
        raise InputError("the image's values are too large for these features")
    return dict(zip(parameters.feature_names, values, strict=True))


def warm() -> None:
    """Compile the kernels, or load them from the cache, so that the first lesion does not wait."""
    grid = Grid.axial((8, 8, 8), (3, 3, 3))
    noise = np.random.default_rng(0).uniform(1, 2, grid.shape).astype(np.float32)
    extract_features(imaging.correct_bias(Volume(noise, grid)), Mask.of(np.ones((3, 3, 3)), grid))


def _images(prepared: PreparedLesion, parameters: ExtractionParameters) -> Iterator[_Image]:
    if set(parameters.classes) <= set(SHAPE_CLASSES):
        return
    regions: dict[tuple[int, int | None], PaddedRegion] = {}
    for kind, settings in parameters.image_types.items():
        reach, flat_axis = max(settings.distances), settings.flat_axis
        region = PaddedRegion(prepared.lesion.voxels, (reach, reach, reach), flat_axis)
        region = regions.setdefault((reach, flat_axis), region)
        for name, values in filtered(kind, settings, prepared.image, prepared.lesion):
            yield name, values, region, settings


def _shapes(prepared: PreparedLesion, parameters: ExtractionParameters) -> _ByClass:
    outline, spacing_mm = prepared.outline, prepared.lesion.grid.spacing_mm
    found = {}
    if "shape" in parameters.classes:
        found["shape"] = shape_features(outline, spacing_mm)
    if "shape2D" in parameters.classes:
        axis = parameters.setting.force_2d_dimension
        in_plane_mm = spacing_mm[:axis] + spacing_mm[axis + 1 :]
        found["shape2D"] = shape_2d_features(outline.squeeze(axis), in_plane_mm)
    return found


def _asked_for(found: _ByClass, parameters: ExtractionParameters) -> list[float]:
    """In the order of their names."""
    return [
        found[c][name] for c, names in parameters.classes.items() if c in found for name in names
    ]
