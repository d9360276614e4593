"""Features of a region's size and form."""

import math

import numpy as np

from pipelines.arrays import Flags, Floats, Indices
from pipelines.compiled import kernel
from pipelines.texture.features.mesh import mesh_area_and_volume


def shape_features(inside: Flags, spacing_mm: tuple[float, ...]) -> dict[str, float]:
    """Computes the shape features, in mm, of a region that is given as its bounding box."""
    spacing = np.array(spacing_mm, dtype=float)
    padded = np.pad(inside, 1)
    area, volume = mesh_area_and_volume(padded, spacing)
    centres = np.array(np.nonzero(inside)) * spacing[:, None]
    centres -= centres.mean(axis=1, keepdims=True)
    covariance = np.einsum("in,jn->ij", centres, centres) / centres.shape[1]
    least, minor, major = (4 * np.sqrt(np.linalg.eigvalsh(covariance).clip(min=0))).tolist()
    vertices = _vertices(padded)
    points_mm = vertices * spacing[:, None] / 2
    return {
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
        "Sphericity": math.cbrt(36 * math.pi * volume**2) / area,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "VoxelVolume": centres.shape[1] * math.prod(spacing_mm),
    }


def _vertices(padded: Flags) -> Indices:
    """(3, vertices) in half voxels: the mesh has one wherever inside meets outside."""
    families = []
    for axis in range(3):
        changes = np.diff(padded, axis=axis)
        family = 2 * np.array(np.unravel_index(np.flatnonzero(changes), changes.shape))
        family[axis] += 1
        families.append(family)
    return np.concatenate(families, axis=1)


def _diameter(points_mm: Floats, planes: Indices) -> float:
    """The longest distance between two points of the same plane."""
    counts = np.bincount(planes).clip(min=1)
    centred = np.array([axis - (np.bincount(planes, axis) / counts)[planes] for axis in points_mm])
    radii = np.sqrt((centred**2).sum(axis=0))
    order = np.argsort(planes * (radii.max() + 1) - radii)
    return _longest_chord(centred.take(order, axis=1), radii[order], planes[order])


@kernel
def _longest_chord(points: Floats, radii: Floats, planes: Indices) -> float:
    """Each plane's points come outermost first, and no chord is longer than its ends' radii."""
    longest = longest_squared = 0.0
    for i in range(len(radii)):
        for j in range(i + 1, len(radii)):
            if planes[j] != planes[i] or radii[i] + radii[j] <= longest:
                break
            squared = 0.0
            for axis in range(3):
                apart = points[axis, i] - points[axis, j]
                squared += apart * apart
            if squared > longest_squared:
                longest, longest_squared = math.sqrt(squared), squared
    return longest
