"""The 89 liver features as a researcher would script them with scikit-image, SciPy and NumPy.

It shares no code with coread, and the tests use it as their oracle.
"""

import numpy as np
from scipy import ndimage, stats
from skimage.feature import graycomatrix, graycoprops

FLOOR_HU, WIDTH_HU, LEVELS, PIXEL_MM, FEWEST = -56, 256, 64, 0.75, 8
DIRECTIONS = [(0, 1), (1, 1), (1, 0), (1, -1)]
VECTORS = {
    "L": [1, 4, 6, 4, 1],
    "E": [-1, -2, 0, 2, 1],
    "S": [-1, 0, 2, 0, -1],
    "R": [1, -4, 6, -4, 1],
}


def features(image, inside, spacing_mm):
    image, inside = resampled(image, inside, spacing_mm)
    image = np.clip(image - FLOOR_HU, 0, WIDTH_HU).round(4)
    greys = np.minimum(image * LEVELS // WIDTH_HU, LEVELS - 1).astype(int)
    return np.concatenate(
        [
            first_order(image[inside], greys[inside]),
            cooccurrence(greys, inside),
            difference(greys, inside),
            laws(image, inside),
            fractal(image, inside),
        ]
    )


def resampled(image, inside, spacing_mm):
    (box,) = ndimage.find_objects(inside.astype(np.uint8))
    axes = [
        np.arange(part.start, part.stop - 0.500001, PIXEL_MM / mm)
        for part, mm in zip(box, spacing_mm, strict=True)
    ]
    places = np.array(np.meshgrid(*axes, indexing="ij"))
    near = tuple(slice(max(part.start - 22, 0), part.stop + 22) for part in box)
    corner = np.array([part.start for part in near])[:, None, None]
    values = ndimage.map_coordinates(image[near], places - corner, float, mode="mirror")
    return values, inside[tuple((places + 0.5).astype(int))]


def first_order(values, greys):
    entropy = stats.entropy(np.bincount(greys), base=2)
    shape = stats.variation(values), stats.skew(values), stats.kurtosis(values, fisher=False)
    return [values.mean() + FLOOR_HU, values.std(), entropy, *shape]


def cooccurrence(greys, inside):
    """An extra grey level stands for "outside", and is cut from the matrices."""
    marked = np.where(inside, greys, LEVELS).astype(np.uint8)
    i, j = np.indices((LEVELS, LEVELS))[..., None, None]
    rows = []
    for distance in (1, 2, 4, 6, 8, 12):
        # graycomatrix measures a diagonal in Euclidean pixels.
        straight = graycomatrix(marked, [distance], [0, np.pi / 2], LEVELS + 1, True)
        slanted = graycomatrix(
            marked, [distance * 2**0.5], [np.pi / 4, 3 * np.pi / 4], LEVELS + 1, True
        )
        counts = np.concatenate([straight, slanted], axis=3)[:LEVELS, :LEVELS]
        counts = counts[..., counts.sum(axis=(0, 1, 2)) >= 2 * FEWEST]
        if not counts.size:
            rows.append([np.nan] * 8)
            continue
        p = counts / counts.sum(axis=(0, 1))
        names = ("ASM", "contrast", "correlation", "variance", "homogeneity")
        own = (
            graycoprops(p, "entropy") / np.log(2),
            (p / (1 + np.abs(i - j))).sum(axis=(0, 1)),
            (p * (i + j - 2 * graycoprops(p, "mean")) ** 2).sum(axis=(0, 1)),
        )
        rows.append([np.mean(one) for one in (*(graycoprops(p, name) for name in names), *own)])
    return np.ravel(rows)


def gaps(image, inside, down, along):
    """The absolute differences of the region's pairs of pixels that lie so far apart."""
    rows, columns = image.shape
    if down >= rows or abs(along) >= columns:
        return image.ravel()[:0]
    here = np.s_[: rows - down, max(-along, 0) : columns - max(along, 0)]
    there = np.s_[down:, max(along, 0) : columns - max(-along, 0)]
    return np.abs(image[here] - image[there])[inside[here] & inside[there]]


def difference(greys, inside):
    rows, k = [], np.arange(LEVELS)
    for distance in (1, 2, 3, 4):
        angles = []
        for down, along in DIRECTIONS:
            apart = gaps(greys, inside, down * distance, along * distance)
            if len(apart) >= FEWEST:
                p = np.bincount(apart, minlength=LEVELS) / len(apart)
                entropy = -(p[p > 0] * np.log2(p[p > 0])).sum()
                angles.append([p @ k**2, p @ k, entropy, p @ (1 / (1 + k**2)), p @ p])
        rows.append(np.mean(angles, axis=0) if angles else [np.nan] * 5)
    return np.ravel(rows)


def laws(image, inside):
    whole = ndimage.binary_erosion(inside, np.ones((5, 5)))
    if whole.sum() < FEWEST:
        return [np.nan] * 12
    values = []
    for down, along in ("LE", "ES", "LS", "RR"):
        mask = np.outer(VECTORS[down], VECTORS[along])
        response = np.abs(ndimage.correlate(image, mask / np.linalg.norm(mask))[whole])
        counts = np.bincount((response * LEVELS / WIDTH_HU + 0.5).astype(int))
        p = counts[counts > 0] / len(response)
        values += [response.mean(), np.mean(response**2), -(p * np.log2(p)).sum()]
    return values


def fractal(image, inside):
    exponents = [np.nan] * 3
    for resolution in range(3):
        apart = [np.r_[gaps(image, inside, d, 0), gaps(image, inside, 0, d)] for d in (1, 2, 3)]
        if min(map(len, apart)) < FEWEST:
            break
        means = [one.mean() for one in apart]
        exponents[resolution] = np.polyfit(np.log([1, 2, 3]), np.log(means), 1)[0]
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        image = image[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).mean(axis=(1, 3))
        inside = inside[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).all(axis=(1, 3))
    return exponents
