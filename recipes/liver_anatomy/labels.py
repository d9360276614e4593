"""Turns the rough outlines into labels, on one scan of each patient."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.draw import disk, polygon2mask

from pipelines.arrays import Flags, Values
from recipes.liver_anatomy import sam

_SIDE = 256
ORGANS = {"liver": 1, "spleen": 2, "aorta": 3, "gallbladder": 4}
_TRUST = {"liver": 4.0, "spleen": 4.0, "aorta": 1.5, "gallbladder": 2.0}
"""How many voxels Segment Anything may move a rough border."""
_FAT_HU = -25


def rough_outlines() -> dict[str, dict[str, dict[int, Flags]]]:
    """By scan, organ and slice."""
    scans: dict[str, dict[str, dict[int, Flags]]] = {}
    for line in Path(__file__).with_name("outlines.txt").read_text().splitlines():
        if line.startswith("["):
            scan = scans[line.strip("[]")] = defaultdict(dict)
        elif line and not line.startswith("#"):
            organ, index, shapes = line.split(" ", 2)
            plane = scan[organ][int(index)] = np.zeros((_SIDE, _SIDE), bool)
            for shape in shapes.split(";"):
                points = np.array([point.split(",") for point in shape.split()], float)
                if organ == "aorta":
                    plane[disk(points[0, 1::-1], points[0, 2])] = True
                else:
                    plane |= polygon2mask(plane.shape, points[:, ::-1])
    return scans


def refined(hu: Values, outlines: dict[str, dict[int, Flags]], kept: Path) -> Any:
    """The organs' labels. `kept` holds the slices' embeddings."""
    embeddings = sam.embeddings(hu, kept)
    scores = np.full((len(ORGANS) + 1, *hu.shape), -9, np.float32)
    scores[0] = 0
    for organ, keys in outlines.items():
        trust, score = _TRUST[organ], scores[ORGANS[organ]]
        for index, depth in _filled_in(keys).items():
            parts, _ = ndimage.label(depth > 0)
            found = np.full(depth.shape, -9, np.float32)
            for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
                box = (columns.start, rows.start, columns.stop, rows.stop)
                inside = _spread(depth * (parts == number))
                found = np.maximum(found, sam.logits(embeddings[index], _SIDE, box, inside))
            score[index] = depth + np.clip(1.5 * found, -trust, trust)
            score[index][(hu[index] < _FAT_HU) & (depth < 6)] = -1
        score[:] = ndimage.gaussian_filter(np.clip(score, -3, 3), (0.4, 0.8, 0.8))
    # The small organs win where they overlap the liver.
    scores[3:] *= 4
    return scores.argmax(axis=0).astype(np.uint8)


def _filled_in(keys: dict[int, Flags]) -> dict[int, Values]:
    """The depth inside the outline, in voxels, on every slice from the first key to the last."""
    edt, at = ndimage.distance_transform_edt, sorted(keys)
    depths = [edt(keys[index]) - edt(~keys[index]) for index in at]
    filled = {}
    for index in range(at[0], at[-1] + 1):
        below, share = divmod(np.interp(index, at, range(len(at))), 1)
        lower, upper = depths[int(below)], depths[min(int(below) + 1, len(at) - 1)]
        filled[index] = (1 - share) * lower + share * upper
    return filled


def _spread(depth: Values) -> list[tuple[int, int]]:
    """Up to five points well inside a shape, far from one another."""
    deep = np.argwhere(depth >= min(6, depth.max()))
    points = [np.array(np.unravel_index(depth.argmax(), depth.shape))]
    while len(points) < 5:
        gaps = np.linalg.norm(deep[:, None] - np.array(points), axis=2).min(axis=1)
        if gaps.max() < 20:
            break
        points.append(deep[gaps.argmax()])
    return [(column, row) for row, column in points]
