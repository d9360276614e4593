"""One slice as a radiologist expects it: oriented, to scale, lettered and outlined."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from node.results.drawing.strokes import draw_calipers, draw_tag, stroke
from node.results.drawing.text import BLACK, WHITE, Style
from node.results.outlines import contours, plane_of
from pipelines.arrays import Floats
from pipelines.findings import Overlay, SlicePanel
from pipelines.imaging.grid import Grid, Mask, Volume

_MARK = Style(20, WHITE, bold=True)
_SCALE = Style(18, WHITE)
_SMALLEST_VIEW_MM = 90.0
_FOCUS_ZOOM_OUT = 1.9
_FILL_OPACITY = 0.45

# What points right and down on the screen, for slices across x (sagittal), y and z (axial).
_SCREEN_AXES = np.array(
    [[[0, 1, 0], [0, 0, -1]], [[1, 0, 0], [0, 0, -1]], [[1, 0, 0], [0, 1, 0]]], dtype=float
)


@dataclass(frozen=True)
class Orientation:
    """The quarter turns and flips that bring a slice closest to radiological convention."""

    transposed: bool
    flips: NDArray[np.bool_]
    """Along the screen's x and y."""
    steps_mm: Floats
    """(2, 3): the patient vectors of one pixel to the right and one down."""
    size: Floats
    """Pixels along the screen's x and y."""

    @classmethod
    def of(cls, grid: Grid) -> Orientation:
        wanted = _SCREEN_AXES[np.abs(grid.normal).argmax()]
        steps = np.array([grid.column_step_mm, grid.row_step_mm])
        size = np.array([grid.columns, grid.rows], dtype=float)
        agreement = np.abs(steps / np.linalg.norm(steps, axis=1)[:, None] @ wanted.T)
        transposed = bool(np.trace(agreement[::-1]) > np.trace(agreement))
        if transposed:
            steps, size = steps[::-1], size[::-1]
        flips = (steps * wanted).sum(axis=1) < 0
        return cls(transposed, flips, np.where(flips[:, None], -steps, steps), size)

    @property
    def pixel_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.steps_mm, axis=1))

    def turn(self, plane: NDArray[np.float32]) -> NDArray[np.float32]:
        plane = plane.T if self.transposed else plane
        return plane[:: -1 if self.flips[1] else 1, :: -1 if self.flips[0] else 1]

    def to_mm(self, points: Floats) -> Floats:
        """(column, row) points as millimetres from the top left of the turned slice."""
        points = points[:, ::-1] if self.transposed else points
        return np.asarray(np.where(self.flips, self.size - points, points) * self.pixel_mm)

    def to_pixels(self, shares: Floats) -> Floats:
        """(x, y) shares of the turned slice as (row, column), from the first pixel's centre."""
        points = np.where(self.flips, 1 - shares, shares) * self.size - 0.5
        return np.asarray(points if self.transposed else points[:, ::-1])


class SliceView:
    """One slice as a key image shows it: turned, windowed and in true proportion."""

    def __init__(self, panel: SlicePanel, tags: Mapping[Mask, str]) -> None:
        """`tags` are written beside the outlines of their masks."""
        self._panel, self._tags = panel, tags
        self._orientation = Orientation.of(panel.volume.grid)
        self._window = panel.window or default_window(panel.window_of or panel.volume)
        masks = [overlay.mask for overlay in panel.overlays if not overlay.mask.is_empty]
        corners = [_body_corners(panel.volume, self._window), *map(_corners, masks)]
        body = self._orientation.to_mm(np.concatenate(corners))
        self._centre_mm, self._extent_mm = (
            (body.min(axis=0) + body.max(axis=0)) / 2,
            np.ptp(body, axis=0) * 1.07,
        )
        if panel.focus is not None and not panel.focus.is_empty:
            focus = self._orientation.to_mm(_corners(panel.focus))
            wanted = max(np.ptp(focus, axis=0).max() * _FOCUS_ZOOM_OUT, _SMALLEST_VIEW_MM)
            extent = np.minimum(wanted, self._extent_mm)
            # Slide towards the body rather than show air, but never lose part of the focus.
            slack = (self._extent_mm - extent) / 2
            centre = np.clip(focus.mean(axis=0), self._centre_mm - slack, self._centre_mm + slack)
            reach = 2 * np.abs(focus - centre).max(axis=0) * 1.1
            self._centre_mm, self._extent_mm = centre, np.maximum(extent, reach)
            if panel.width_mm:
                self._centre_mm, self._extent_mm = focus.mean(axis=0), np.full(2, panel.width_mm)

    @property
    def aspect(self) -> float:
        """Height over width of what must be in view."""
        return float(self._extent_mm[1] / self._extent_mm[0])

    def draw(self, width: int, height: int) -> Image.Image:
        size = np.array([width, height])
        per_mm = float((size / self._extent_mm).min())
        corner_mm = self._centre_mm - size / per_mm / 2
        picture = Image.new("RGB", (width, height))
        self._draw_tissue(picture, corner_mm, per_mm)
        for overlay in sorted(self._panel.overlays, key=lambda overlay: not overlay.filled):
            if overlay.filled:
                self._fill(picture, overlay, corner_mm, per_mm)
            else:
                coarsest_mm = self._orientation.pixel_mm.max()
                paths = [
                    (_smoothed(self._orientation.to_mm(path), coarsest_mm) - corner_mm) * per_mm
                    for path in contours(overlay.mask, self._panel.index)
                ]
                stroke(picture, paths, overlay.colour)
                if not self._panel.lines:  # beside a length, a number would read as part of it
                    draw_tag(picture, paths, overlay.colour, self._tags.get(overlay.mask, ""))
        grid, lines = self._panel.volume.grid, self._panel.lines
        pixels = (grid.to_index(line.points_mm)[:, :0:-1] + 0.5 for line in lines)
        paths = [(self._orientation.to_mm(points) - corner_mm) * per_mm for points in pixels]
        draw_calipers(picture, lines, paths)
        _draw_letters(picture, self._orientation.steps_mm)
        _draw_scale(picture, per_mm)
        return picture

    def _draw_tissue(self, picture: Image.Image, corner_mm: Floats, per_mm: float) -> None:
        low, high = self._window
        plane = self._panel.volume.values[self._panel.index]
        grey = np.clip(np.nan_to_num((plane - low) / max(high - low, 1e-30)), 0, 1) * 255
        if placed := self._place(grey, np.zeros(2), picture, corner_mm, per_mm):
            picture.paste(*placed)

    def _fill(
        self, picture: Image.Image, overlay: Overlay, corner_mm: Floats, per_mm: float
    ) -> None:
        if (plane := plane_of(overlay.mask, self._panel.index)) is None:
            return
        opacity = np.pad(plane, 1) * np.float32(255 * _FILL_OPACITY)
        first = np.array(overlay.mask.corner[:0:-1]) - 1.0
        if placed := self._place(opacity, first, picture, corner_mm, per_mm):
            picture.paste(overlay.colour, placed[1], placed[0])

    def _place(
        self,
        plane: NDArray[np.float32],
        first: Floats,
        picture: Image.Image,
        corner_mm: Floats,
        per_mm: float,
    ) -> tuple[Image.Image, tuple[int, int]] | None:
        """A part of the slice that starts at (column, row) `first`, scaled, and where it goes."""
        ends_mm = self._orientation.to_mm(np.array([first, first + plane.shape[::-1]]))
        ends = (np.sort(ends_mm, axis=0) - corner_mm) * per_mm
        start = np.maximum(np.ceil(ends[0]), 0).astype(int)
        stop = np.minimum(np.floor(ends[1]), picture.size).astype(int)
        if (stop <= start).any():
            return None
        source = Image.fromarray(np.rint(self._orientation.turn(plane)).astype(np.uint8))
        box = (np.array([start, stop]) - ends[0]) / (ends[1] - ends[0]) * source.size
        left, top, right, bottom = np.clip(box, 0, source.size).ravel().tolist()
        width, height = (stop - start).tolist()
        scaled = source.resize(
            (width, height), Image.Resampling.BICUBIC, (left, top, right, bottom)
        )
        return scaled, (int(start[0]), int(start[1]))


def _sample(volume: Volume) -> tuple[NDArray[np.float32], tuple[int, ...]]:
    steps = tuple(
        -(-size // most) for size, most in zip(volume.values.shape, (12, 96, 96), strict=True)
    )
    return volume.values[:: steps[0], :: steps[1], :: steps[2]], steps


def default_window(volume: Volume) -> tuple[float, float]:
    """Choose the range of values to show when a panel names none."""
    sample = _sample(volume)[0]
    known = sample[np.isfinite(sample)]
    if not known.size:
        return 0.0, 1.0
    # The top comes from tissue alone, however much air surrounds it.
    tissue = known[known >= min(known.mean(), known.max())]
    return float(np.percentile(known, 0.5)), float(np.percentile(tissue, 99.5))


def _corners(mask: Mask) -> Floats:
    _, rows, columns = mask.box
    return np.array([[columns.start, rows.start], [columns.stop, rows.stop]], dtype=float)


def _body_corners(volume: Volume, window: tuple[float, float]) -> Floats:
    """(column, row) corners round the body on every slice, so that all its slices share a scale."""
    sample, (_, row_step, column_step) = _sample(volume)
    low, high = window
    body = (sample > low + 0.08 * (high - low)).any(axis=0)
    rows, columns = np.flatnonzero(body.sum(axis=1) > 1), np.flatnonzero(body.sum(axis=0) > 1)
    whole = np.array([[0.0, 0.0], [volume.grid.columns, volume.grid.rows]])
    if not len(rows) or not len(columns):
        return whole
    corners = np.array([[columns[0] - 1, rows[0] - 1], [columns[-1] + 1, rows[-1] + 1]])
    return np.asarray(np.clip(corners * (column_step, row_step), whole[0], whole[1]))


def _smoothed(path_mm: Floats, pixel_mm: float) -> Floats:
    """A closed path without its pixel steps. Small shapes are smoothed less, lest they shrink."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(path_mm, axis=0), axis=1))]
    sigma_mm = min(pixel_mm, along[-1] / 24)
    # Two samples to a sigma, and a kernel of two sigmas each way.
    places = np.linspace(0, along[-1], round(2 * along[-1] / sigma_mm), endpoint=False)
    kernel = np.exp(-(np.arange(-4, 5) ** 2) / 8)
    rings = (np.pad(np.interp(places, along, axis), (4, 5), "wrap") for axis in path_mm.T)
    return np.column_stack([np.convolve(ring, kernel / kernel.sum(), "valid") for ring in rings])


def direction_letters(vector: Floats) -> str:
    """Name where a patient vector points; a second letter shows a turn of 30° or more."""
    unit = vector / np.linalg.norm(vector)
    axes = [axis for axis in np.argsort(-np.abs(unit)) if abs(unit[axis]) >= 0.5]
    return "".join(("LPH" if unit[axis] > 0 else "RAF")[axis] for axis in axes)


def _draw_letters(picture: Image.Image, steps_mm: Floats) -> None:
    right, down = steps_mm
    for vector, across, along in (
        (-right, 0, 0.5),
        (right, 1, 0.5),
        (-down, 0.5, 0),
        (down, 0.5, 1),
    ):
        letters = direction_letters(vector)
        x = 8 + across * (picture.width - 16 - _MARK.width(letters))
        y = 4 + along * (picture.height - 8 - _MARK.line_height)
        _MARK.draw(picture, x, y, letters, halo=True)


def _draw_scale(picture: Image.Image, per_mm: float) -> None:
    room_mm = 0.3 * picture.width / per_mm
    decade = 10 ** math.floor(math.log10(room_mm))
    length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= room_mm)
    right, y = picture.width - 14, picture.height - 14
    left = right - round(length_mm * per_mm)
    pen = ImageDraw.Draw(picture)
    bars = ((left, y - 1, right, y), (left, y - 6, left + 1, y), (right - 1, y - 6, right, y))
    for colour, grown in ((BLACK, 1), (WHITE, 0)):
        for x0, y0, x1, y1 in bars:
            pen.rectangle((x0 - grown, y0 - grown, x1 + grown, y1 + grown), fill=colour)
    words = f"{length_mm / 10:g} cm" if length_mm >= 10 else f"{length_mm:g} mm"
    x = min((left + right - _SCALE.width(words)) / 2, right - _SCALE.width(words))
    _SCALE.draw(picture, x, y - 6 - _SCALE.line_height, words, halo=True)
