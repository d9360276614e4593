"""Grows a mark on one slice into a lesion's 3D outline, and says when that went wrong."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipelines.imaging import Grid, Mask, Volume, resample
from pipelines.regions.growing.estimate import MR, Method, estimate
from pipelines.regions.growing.lattice import COARSE, DEPTHS, MARKED_DEPTH
from pipelines.regions.growing.length import stretched
from pipelines.regions.growing.sizing import caliper_at
from pipelines.regions.growing.view import GrownRegion, View
from pipelines.regions.margins import Margins
from pipelines.regions.marks import Mark, Shape

_ADVICE = "Measure the lesion's longest diameter on its largest slice, or draw its outline."
LEAKED = f"Growing leaked: the outline runs far beyond the mark. {_ADVICE}"
MISSED = f"Growing failed: the outline does not cover the mark. {_ADVICE}"
NOTHING_SEEN = f"Growing failed: nothing at the mark stands out from its surroundings. {_ADVICE}"
UNCLEAR = f"Growing failed: the border is too faint to be found from a point. {_ADVICE}"
TOO_SMALL = f"Growing failed: the lesion is too few pixels across. {_ADVICE}"

_MIN_PIXELS = 4
_FAR_SLICES = np.abs(DEPTHS) > 1.2
_FAR_PIXELS = np.hypot(COARSE[:, None], COARSE) > 0.68
_WIDEST = 1.35
"""How much wider than an area that was drawn round the lesion another slice may be."""


@dataclass(frozen=True)
class Growth:
    """The mask that grew from a mark, and what went wrong, if anything."""

    mask: Mask
    """On the volume's grid. After a problem it is only the pixels under the mark."""
    problem: str | None = None
    margins: Margins | None = None


def grow(
    mark: Mark,
    volume: Volume,
    method: Method = MR,
    *,
    second: Mark | None = None,
    others: Iterable[Volume] = (),
) -> Growth:
    """Grows a mark into a 3D mask, and checks the result for leaks and misses.

    `second` is a caliper across the slices, and `others` are other series that show the lesion.
    """
    grid = volume.grid
    sized = caliper_at(mark, volume) if mark.shape is Shape.POINT else mark
    if sized is None:
        return Growth(pixels_under(mark, grid), NOTHING_SEEN)
    if sized.length_mm < _MIN_PIXELS * min(grid.spacing_mm[1:]):
        return Growth(pixels_under(mark, grid), TOO_SMALL)
    view, others = View.of(sized, grid), [*others]
    found = estimate(view, volume, method, others)
    body = _body(found.inside, view)
    if body[_FAR_SLICES].any():  # A lipoma may be several times as long as it is wide.
        view = view.deepened(2)
        found = estimate(view, volume, method, others)
        body = _body(found.inside, view)
    field = np.where(ndimage.binary_dilation(body), found.inside, 0)
    field[body] = np.maximum(field[body], 0.51)
    lattice = view.coarse
    if second and body.any():
        lattice = stretched(lattice, body, MARKED_DEPTH, second)
    mask = _on_grid(field, lattice, grid)
    problem = (
        MISSED if mask.is_empty else _problem(found, body, mark, mask, ends_known=bool(second))
    )
    if problem:
        return Growth(pixels_under(mark, grid), problem)
    return Growth(mask, margins=method.two_planes if second else method.one_plane)


def _body(inside: np.ndarray, view: View) -> np.ndarray:
    """The largest part that meets the marked slice, with its cavities filled."""
    parts, _ = ndimage.label((inside > 0.5) & view.in_image)
    counts = np.bincount(parts[MARKED_DEPTH].ravel(), minlength=2)[1:]
    if not counts.any():
        return np.zeros(inside.shape, bool)
    return np.asarray(ndimage.binary_fill_holes(parts == counts.argmax() + 1))


def _on_grid(field: np.ndarray, lattice: Grid, grid: Grid) -> Mask:
    found = Mask.of(field > 0.5, lattice)
    if found.is_empty:
        return Mask.of(found.voxels, grid)
    limits = [(span.start - 1, span.stop) for span in found.box]
    corners = grid.to_index(lattice.to_patient(np.stack(np.meshgrid(*limits), axis=-1)))
    low = np.clip(np.floor(corners.min(axis=(0, 1, 2))), 0, np.array(grid.shape) - 1).astype(int)
    high = np.clip(np.ceil(corners.max(axis=(0, 1, 2))) + 1, low + 1, grid.shape).astype(int)
    box = tuple(map(slice, low.tolist(), high.tolist()))
    values = resample(Volume(field.astype(np.float32), lattice), grid, box=box).values
    return Mask.of(values > 0.5, grid, tuple(low.tolist()))


def pixels_under(mark: Mark, grid: Grid) -> Mask:
    """The voxels that a mark's long axis passes through."""
    indices = np.round(grid.to_index(mark.along_mm(200))).astype(int)
    indices = indices[((indices >= 0) & (indices < grid.shape)).all(axis=1)]
    if not len(indices):
        return Mask.of(np.zeros((1, 1, 1)), grid)
    corner = indices.min(axis=0)
    voxels = np.zeros(np.ptp(indices, axis=0) + 1, bool)
    voxels[tuple((indices - corner).T)] = True
    return Mask(voxels, grid, tuple(corner.tolist()))


def _problem(
    found: GrownRegion, body: np.ndarray, drawn: Mark, mask: Mask, *, ends_known: bool
) -> str | None:
    if not found.stands_out:
        return NOTHING_SEEN
    endless = body[_FAR_SLICES].any() and not ends_known
    parts, _ = ndimage.label(found.walked)
    walked = np.isin(parts, parts[body[MARKED_DEPTH] & (parts > 0)])
    spills = (body & _FAR_PIXELS).sum() > 0.002 * body.sum() or (walked & _FAR_PIXELS).sum() > 8
    length = np.ptp(COARSE[body[MARKED_DEPTH].any(axis=0)])
    widest = body.sum(axis=(1, 2)).max() / body[MARKED_DEPTH].sum()
    if drawn.shape in (Shape.ELLIPSE, Shape.POLYGON) and widest > _WIDEST**2:
        return LEAKED
    longest = np.ptp(COARSE[(walked | body[MARKED_DEPTH]).any(axis=0)])
    if endless or spills or (drawn.shape is not Shape.POINT and longest > 1.25):
        return LEAKED
    if length < 0.7 or (drawn.shape is Shape.POINT and not drawn.share_in(mask)):
        return MISSED
    return UNCLEAR if drawn.shape is Shape.POINT and not found.clear_cut else None
