"""Which of an outline's contours belong together, and so stand for the slices between them."""

from dataclasses import replace

import numpy as np

from pipelines.arrays import Flags, Floats, Indices, Labels
from pipelines.imaging.grid import Grid
from pipelines.regions.geometry.planes import FilledPlane, Layers, Planes, layers_of

_THICKEST_SLICE_MM = 10.1
_SKIPPING = 1.5
"""Contours this many slices apart have left one out."""
_ALWAYS_NEAR = 3.5
"""In slices: contours on every third one are near enough, however small they are."""
_MIN_SPARSE_PLANES = 3
"""Two contours with empty slices between them may as well be two foci."""


def parts_of(outline: Planes, grid: Grid, drawn_on: Grid | None) -> list[Planes]:
    """Splits an outline that states no slice spacing into parts that do.

    Each run of contours that lie over one another and skip slices is one continuous part.
    Every other contour fills only its own slice of `drawn_on`, the images that it was drawn on.
    """
    from scipy import ndimage
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not any(plane.pixels.any() for plane in outline.planes):
        return [outline]
    layers = layers_of(outline)
    within_a_plane = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    pieces, count = ndimage.label(layers.voxels, within_a_plane)
    boxes = ndimage.find_objects(pieces)
    layer_of = np.array([box[0].start for box in boxes])
    depths_mm = layers.origins_mm @ outline.normal
    below, above = _next_above(pieces, boxes).T
    apart_mm = depths_mm[layer_of[above]] - depths_mm[layer_of[below]]
    slice_mm = _slice_mm(outline, grid, drawn_on, apart_mm)

    pixel_mm = np.linalg.norm(outline.steps_mm, axis=1)
    widths_mm = np.array([(pieces[box].shape[1:] * pixel_mm).max() for box in boxes])
    reach_mm = np.maximum(np.maximum(widths_mm[below], widths_mm[above]), _ALWAYS_NEAR * slice_mm)
    near = apart_mm <= reach_mm
    links = coo_array((np.ones(near.sum()), (below[near], above[near])), shape=(count, count))
    group_of = connected_components(links, directed=False)[1]

    parts, left = [], layers.voxels.copy()
    for group in np.unique(group_of[below[near & (apart_mm > _SKIPPING * slice_mm)]]):
        members = np.flatnonzero(group_of == group)
        for run in _sparse_runs(np.unique(layer_of[members]), depths_mm, slice_mm):
            voxels = np.isin(pieces[run], members + 1)
            left[run] &= ~voxels
            planes = _planes(layers, run, voxels)
            parts.append(replace(outline, planes=planes, step_mm=slice_mm, continuous=True))
    planes = _planes(layers, np.arange(len(left)), left) if parts else outline.planes
    return [replace(outline, planes=planes, step_mm=slice_mm), *parts]


def _next_above(pieces: Labels, boxes: list[tuple[slice, ...]]) -> Indices:
    """Pairs of a piece and one that covers it on the first plane where any does, counted from 0."""
    pairs = []
    for number, (own, *box) in enumerate(boxes, start=1):
        inside = pieces[own.start][*box] == number
        for plane in pieces[own.stop :]:
            covering = plane[*box][inside]
            if covering.any():
                pairs += [(number, other) for other in np.unique(covering) if other]
                break
    return np.array(pairs, dtype=np.intp).reshape(-1, 2) - 1


def _slice_mm(outline: Planes, grid: Grid, drawn_on: Grid | None, apart_mm: Floats) -> float:
    """The spacing of the images that it was drawn on. Without them, the nearest contours tell."""
    if drawn_on is not None and abs(drawn_on.normal @ outline.normal) > 0.999:
        return outline.slice_mm_on(drawn_on)
    nearest_mm = apart_mm.min(initial=np.inf)
    return float(nearest_mm) if nearest_mm < _THICKEST_SLICE_MM else grid.spacing_mm[0]


def _sparse_runs(layers: Indices, depths_mm: Floats, slice_mm: float) -> list[Indices]:
    """None if the author mostly drew on every slice, as an empty one is then meant."""
    apart_mm = np.diff(depths_mm[layers])
    usual_mm = np.sort(apart_mm)[(len(apart_mm) - 1) // 2]
    if usual_mm < _SKIPPING * slice_mm:
        return []
    breaks = np.flatnonzero(apart_mm > 2 * usual_mm + slice_mm / 2) + 1
    return [run for run in np.split(layers, breaks) if len(run) >= _MIN_SPARSE_PLANES]


def _planes(layers: Layers, at: Indices, voxels: Flags) -> tuple[FilledPlane, ...]:
    return tuple(
        FilledPlane.cropped(origin_mm, pixels)
        for origin_mm, pixels in zip(layers.origins_mm[at], voxels, strict=True)
        if pixels.any()
    )
