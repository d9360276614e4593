"""The image around a mark, sampled on the lattice, and what a grower makes of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.imaging.grid import Grid, Volume
from pipelines.regions.growing.lattice import COARSE, DEPTHS, FINE, MARKED_DEPTH
from pipelines.regions.marks import Mark


@dataclass(frozen=True, eq=False)
class View:
    """The lattice, placed in the patient."""

    centre_mm: Floats
    axes_mm: Floats
    """(3, 3): one unit of the lattice across the slices, across the mark and along it."""
    image: Grid
    mark: Mark

    @classmethod
    def of(cls, mark: Mark, image: Grid) -> View:
        along = np.subtract(*mark.long_axis_mm) / mark.length_mm
        normal = image.normal
        if abs(normal @ along) > 0.7:  # Drawn on a reformat, across the slices.
            normal = image.row_step_mm
        if (border := mark.border_mm) is not None and mark.slice_on(image) is None:
            normal = np.linalg.eigh(np.cov(border.T))[1][:, 0]
        across = np.cross(normal, along)
        across /= np.linalg.norm(across)
        axes = np.stack([np.cross(along, across), across, along])
        return cls(mark.centre_mm, axes * mark.length_mm, image, mark)

    def deepened(self, factor: float) -> View:
        return replace(self, axes_mm=self.axes_mm * np.array([[factor], [1], [1]]))

    @cached_property
    def coarse(self) -> Grid:
        return self._grid(COARSE)

    @cached_property
    def in_image(self) -> Flags:
        """Which voxels of `coarse` the image reaches."""
        limits = np.reshape(self.image.shape, (3, 1, 1, 1))
        return np.asarray((np.abs(self._indices(COARSE) + 0.5 - limits / 2) <= limits / 2).all(0))

    @property
    def is_axial(self) -> bool:
        return self.coarse.plane == "axial"

    def sample(self, volume: Volume, window: tuple[float, float] | None = None) -> Values:
        """The image on `coarse`, standardised. Past its edges it repeats its last value."""
        indices, last = self._indices(FINE), np.array(volume.grid.shape) - 1
        low = np.clip(np.floor(indices.min(axis=(1, 2, 3))), 0, last).astype(int)
        high = np.clip(np.ceil(indices.max(axis=(1, 2, 3))), 0, last).astype(int)
        near = volume.values[tuple(map(slice, low, high + 1))]
        indices -= low.reshape(3, 1, 1, 1).astype(np.float32)
        values = ndimage.map_coordinates(near, indices, order=1, mode="nearest")
        values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
        if window:
            values = values.clip(*window)
        values = (values - values.mean()) / (values.std() or 1)
        blocks = values.reshape(len(DEPTHS), len(COARSE), 2, len(COARSE), 2)
        return np.asarray(np.einsum("kjaib->kji", blocks) / 4, np.float32)

    def area(self) -> Values:
        """1 inside the mark and -1 outside; 0 if it encloses nothing."""
        area = self.mark.area_on(self.coarse)
        if area is None:
            return np.zeros(self.coarse.shape[1:], np.float32)
        return np.where(area.full()[MARKED_DEPTH], 1, -1).astype(np.float32)

    def _grid(self, in_plane: Floats) -> Grid:
        first = np.array([DEPTHS[0], in_plane[0], in_plane[0]])
        steps = np.array([DEPTHS[1], in_plane[1], in_plane[1]]) - first
        shape = (len(DEPTHS), len(in_plane), len(in_plane))
        origin_mm = self.centre_mm + first @ self.axes_mm
        return Grid.from_steps(shape, steps[:, None] * self.axes_mm, origin_mm)

    def _indices(self, in_plane: Floats) -> Values:
        """(3, depths, rows, columns): where each sample lies in the image."""
        if np.abs(self.axes_mm[1:] @ self.image.normal).max() > 1e-3:
            units = np.stack(np.meshgrid(DEPTHS, in_plane, in_plane, indexing="ij"), axis=-1)
            indices = self.image.to_index(self.centre_mm + units @ self.axes_mm)
            return np.moveaxis(indices, -1, 0).astype(np.float32)
        # The usual case, and far quicker: each plane of the lattice is parallel to the slices.
        centres = self.image.to_index(self.centre_mm + DEPTHS[:, None] * self.axes_mm[0])
        steps = self.image.to_index(self.centre_mm + self.axes_mm[1:]) - centres[MARKED_DEPTH]
        plane = steps[0, :, None, None] * in_plane[:, None] + steps[1, :, None, None] * in_plane
        return np.asarray(np.add(centres.T[..., None, None], plane[:, None], dtype=np.float32))


@dataclass(frozen=True)
class GrownRegion:
    """The lesion as it was found on the lattice."""

    inside: Values
    """On `View.coarse`: above 0.5 in the lesion."""
    walked: Flags
    """The marked slice by the random walk alone, which shows a leak that a network rounds off."""
    stands_out: bool
    """Whether anything at the mark differs from its surroundings."""
    clear_cut: bool
    """Whether signal or texture alone shows the whole border."""
