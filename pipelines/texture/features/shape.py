"""Features of a region's size and form."""

import math

import numpy as np

from pipelines.arrays import Flags, Floats, Indices
from pipelines.compiled import kernel
from pipelines.texture.features.mesh import mesh_area_and_volume

_SHORT_OF_ROUNDING = 1 - 1e-9


def shape_features(inside: Flags, spacing_mm: tuple[float, ...]) -> dict[str, float]:
    """Computes the shape features, in mm, of a region that is given as its bounding box."""
    spacing = np.array(spacing_mm, dtype=float)
    padded = np.pad(inside, 1)
    area, volume = mesh_area_and_volume(padded, spacing)
    least, minor, major = _axis_lengths(inside, spacing)
    vertices = _vertices(padded)
    points_mm = vertices * spacing[:, None] / 2
    sphericity = math.cbrt(36 * math.pi * volume**2) / area
    return {
        "Compactness1": volume / math.sqrt(math.pi * area**3),
        "Compactness2": sphericity**3,
        "Elongation": minor / major,
        "Flatness": least / major,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": _diameter(points_mm, vertices[1]),
        "Maximum2DDiameterRow": _diameter(points_mm, vertices[2]),
        "Maximum2DDiameterSlice": _diameter(points_mm, vertices[0]),
        "Maximum3DDiameter": _diameter(points_mm, np.zeros_like(vertices[0])),
        "MeshVolume": volume,
        "MinorAxisLength": minor,
        "SphericalDisproportion": 1 / sphericity,
        "Sphericity": sphericity,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "VoxelVolume": int(np.count_nonzero(inside)) * math.prod(spacing_mm),
    }


def shape_2d_features(inside: Flags, spacing_mm: tuple[float, ...]) -> dict[str, float]:
    """Computes the shape features of a flat region, whose outline is that of marching squares."""
    spacing, padded = np.array(spacing_mm, dtype=float), np.pad(inside, 1)
    pairs = padded.view(np.uint8)[:, :-1] | padded.view(np.uint8)[:, 1:] << 1
    squares = np.bincount((pairs[:-1] | pairs[1:] << 2).ravel(), minlength=16)
    # By their corners inside. Two opposite corners are each cut off, as one alone is.
    one, three = int(squares[[1, 2, 4, 8]].sum()), int(squares[[7, 11, 13, 14]].sum())
    across, down, opposite = (int(squares[[a, 15 - a]].sum()) for a in (3, 5, 6))
    height, width = spacing_mm
    pixels = (one + 2 * opposite + 7 * three) / 8 + (across + down) / 2 + int(squares[15])
    area = pixels * height * width
    slants = (one + three + 2 * opposite) * math.hypot(height, width) / 2
    perimeter = slants + across * width + down * height
    minor, major = _axis_lengths(inside, spacing)
    vertices = _vertices(padded)
    sphericity = 2 * math.sqrt(math.pi * area) / perimeter
    return {
        "Elongation": minor / major,
        "MajorAxisLength": major,
        "MaximumDiameter": _diameter(vertices * spacing[:, None] / 2, np.zeros_like(vertices[0])),
        "MeshSurface": area,
        "MinorAxisLength": minor,
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / area,
        "PixelSurface": int(np.count_nonzero(inside)) * height * width,
        "SphericalDisproportion": 1 / sphericity,
        "Sphericity": sphericity,
    }


def _axis_lengths(inside: Flags, spacing: Floats) -> list[float]:
    """Of the ellipsoid with the voxels' covariance, shortest first."""
    indices = np.array(np.unravel_index(np.flatnonzero(inside), inside.shape), dtype=float)
    indices -= indices.mean(axis=1, keepdims=True)
    covariance = np.einsum("in,jn->ij", indices, indices) * np.outer(spacing, spacing)
    covariance /= indices.shape[1]
    return list((4 * np.sqrt(np.linalg.eigvalsh(covariance).clip(min=0))).tolist())


def _vertices(padded: Flags) -> Indices:
    """(axes, vertices) in half voxels: the mesh has one wherever inside meets outside."""
    families = []
    for axis in range(padded.ndim):
        changes = np.diff(padded, axis=axis)
        family = 2 * np.array(np.unravel_index(np.flatnonzero(changes), changes.shape))
        family[axis] += 1
        families.append(family)
    return np.concatenate(families, axis=1)


def _diameter(points_mm: Floats, planes: Indices) -> float:
    """The longest distance between two points of the same plane."""
    radii, may_end = _radii(points_mm, planes)
    (ends,) = may_end.nonzero()
    order = ends[np.lexsort((-radii[ends], planes[ends]))]
    return _longest_chord(points_mm.take(order, axis=1), radii[order], planes[order])


@kernel
def _radii(points: Floats, planes: Indices) -> tuple[Floats, Flags]:
    """Each point's distance from its plane's centre, and whether it may end the longest chord.

    No chord is longer than its ends' radii, and the outermost point gives one to compare with.
    """
    centres, counts = np.zeros((len(points), planes.max() + 1)), np.zeros(planes.max() + 1)
    for at, plane in enumerate(planes):
        counts[plane] += 1
        for axis in range(len(points)):
            centres[axis, plane] += points[axis, at]
    radii, widest = np.empty(len(planes)), np.zeros(len(counts))
    for at, plane in enumerate(planes):
        squared = 0.0
        for axis in range(len(points)):
            squared += (points[axis, at] - centres[axis, plane] / counts[plane]) ** 2
        radii[at] = math.sqrt(squared)
        widest[plane] = max(widest[plane], radii[at])
    outermost, known = int(radii.argmax()), 0.0
    for at, plane in enumerate(planes):
        if plane == planes[outermost]:
            known = max(known, _squared_distance(points, outermost, at))
    return radii, radii + widest[planes] >= math.sqrt(known) * _SHORT_OF_ROUNDING


@kernel
def _longest_chord(points: Floats, radii: Floats, planes: Indices) -> float:
    """Each plane's points come outermost first."""
    longest = longest_squared = 0.0
    for i in range(len(radii)):
        for j in range(i + 1, len(radii)):
            if planes[j] != planes[i] or radii[i] + radii[j] <= longest:
                break
            squared = _squared_distance(points, i, j)
            if squared > longest_squared:
                longest, longest_squared = math.sqrt(squared), squared
    return longest


@kernel
def _squared_distance(points: Floats, i: int, j: int) -> float:
    squared = 0.0
    for axis in range(len(points)):
        squared += (points[axis, i] - points[axis, j]) ** 2
    return squared
