"""The 1132 radiomic features, named and valued as by PyRadiomics 3.0.1 with exampleMR_3mm.yaml."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.imaging import Grid, Mask, Volume, correct_bias
from pipelines.parallel import thread_count
from pipelines.texture import names
from pipelines.texture.features.discretisation import DIRECTIONS, Levels, PaddedRegion
from pipelines.texture.features.first_order import first_order_features
from pipelines.texture.features.glcm import cooccurrence_features
from pipelines.texture.features.glrlm_glszm_gldm import size_matrix_features
from pipelines.texture.features.shape import shape_features
from pipelines.texture.filters import laplacian_of_gaussian, wavelet_bands
from pipelines.texture.names import BIN_WIDTH, FEATURE_NAMES, PREPROCESSING, SHIFT
from pipelines.texture.preparation import prepare

__all__ = ["FEATURE_NAMES", "PREPROCESSING", "extract_features", "intensity_features", "warm"]

_WORTH_THREADS = 20_000
"""Voxels. In a smaller lesion most of the time is Python's, and threads only get in its way."""


def extract_features(volume: Volume, mask: Mask) -> dict[str, float]:
    """Computes `FEATURE_NAMES` of one lesion, all finite. The mask may lie on another grid.

    Raises `InputError` for a lesion that is too small to have texture, or not within the image.
    """
    image, lesion = prepare(volume, mask)
    region, spacing_mm = PaddedRegion(lesion.voxels), lesion.grid.spacing_mm

    def describe(filtered: tuple[str, Floats]) -> dict[str, float]:
        prefix, values = filtered
        # Where the image is flat, filters leave rounding noise around zero, which is a bin's edge.
        values[np.abs(values) < 1e-8] = 0
        found = intensity_features(
            region, values, bin_width=BIN_WIDTH, voxel_mm3=math.prod(spacing_mm), shift=SHIFT
        )
        return {f"{prefix}_{name}": value for name, value in found.items()}

    with ThreadPoolExecutor(2) as pool:
        each = pool.map if len(region.voxels) > _WORTH_THREADS and thread_count() > 1 else map
        described = each(describe, _filtered(image, lesion))
        shape = shape_features(lesion.voxels, spacing_mm)
        features = {f"original_shape_{name}": value for name, value in shape.items()}
        for found in described:
            features |= found
    return {name: features[name] for name in FEATURE_NAMES}


def intensity_features(
    region: PaddedRegion,
    values: Floats,
    *,
    bin_width: float,
    voxel_mm3: float = 1.0,
    shift: float = 0.0,
) -> dict[str, float]:
    """The 86 features of one image's `values` within a region, named `class_Feature`."""
    levels = Levels.binned(region, values, bin_width)
    pairs = cooccurrence_features(levels, DIRECTIONS)
    pairs = pairs[~np.isnan(pairs[:, 0])]
    if not len(pairs):
        raise InputError("no two voxels of the region touch, so it has no texture")
    classes = {
        "firstorder": first_order_features(values, levels.counts, voxel_mm3=voxel_mm3, shift=shift),
        "glcm": dict(zip(names.COOCCURRENCE, pairs.mean(axis=0).tolist(), strict=True)),
        **size_matrix_features(levels),
    }
    return {f"{c}_{name}": value for c, found in classes.items() for name, value in found.items()}


def warm() -> None:
    """Compile the kernels, or load them from the cache, so that the first lesion does not wait."""
    grid = Grid.axial((8, 8, 8), (3, 3, 3))
    noise = np.random.default_rng(0).uniform(1, 2, grid.shape).astype(np.float32)
    extract_features(correct_bias(Volume(noise, grid)), Mask.of(np.ones((3, 3, 3)), grid))


def _filtered(image: Floats, lesion: Mask) -> Iterator[tuple[str, Floats]]:
    box, inside = lesion.box, lesion.voxels
    yield "original", image[box][inside]
    for sigma_mm in names.SIGMAS_MM:
        edges = laplacian_of_gaussian(image, lesion.grid.spacing_mm, sigma_mm, box)
        yield names.log_name(sigma_mm), edges[inside].astype(float)
    for band, values in wavelet_bands(image, box):
        yield f"wavelet-{band}", values[inside]
