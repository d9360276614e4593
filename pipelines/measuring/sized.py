"""A lesion's sizes, as measurements and in the words of a report."""

from dataclasses import dataclass, replace
from functools import cached_property

from pipelines import codes
from pipelines.findings import Measurement, Region
from pipelines.imaging.grid import Volume
from pipelines.imaging.study import Stack
from pipelines.measuring.diameters import Diameters, diameters_of
from pipelines.regions.lesions import LesionSources
from pipelines.regions.outlining import Lesion, outline_lesions
from pipelines.wording import rounded_within

ACROSS_SLICES = codes.private_code("across-slices", "Extent across the slices")

_DIRECTIONS = {"axial": "Craniocaudal", "coronal": "Anteroposterior", "sagittal": "Transverse"}
_MUCH_LONGER = 1.2


@dataclass(frozen=True, eq=False)
class SizedLesion:
    """A lesion on the images that it was outlined on."""

    lesion: Lesion
    stack: Stack
    volume: Volume

    @cached_property
    def diameters(self) -> Diameters | None:
        """None for an outline that failed, which gives no number."""
        lesion = self.lesion
        return None if lesion.growth_problem else diameters_of(lesion.mask, lesion.mark)

    @property
    def index(self) -> int:
        """The slice that a report cites."""
        if self.diameters:
            return self.diameters.index
        mark = self.lesion.mark
        marked = mark.slice_on(self.stack.grid) if mark else None
        return self.lesion.mask.largest_slice if marked is None else marked

    @cached_property
    def measurements(self) -> tuple[Measurement, ...]:
        """The long axis, the short axis, the extent across the slices and the volume."""
        if (diameters := self.diameters) is None:
            return ()
        long_mm, short_mm, across_mm = diameters.lengths_mm
        direction = _DIRECTIONS[self.stack.grid.plane]
        grown = self.lesion.margins
        margins = (grown.long_axis, grown.short_axis, grown.across_slices) if grown else ()
        sizes = [
            codes.long_axis(long_mm),
            Measurement(
                "short_axis_mm", "Short axis", short_mm, codes.SHORT_AXIS, codes.MILLIMETRE
            ),
            Measurement("across_slices_mm", direction, across_mm, ACROSS_SLICES, codes.MILLIMETRE),
        ]
        for axis in range(diameters.drawn_axes, len(margins)):
            sizes[axis] = replace(sizes[axis], interval=margins[axis].around(sizes[axis].value))
        volume = codes.volume(self.lesion.mask)
        return (*sizes, replace(volume, interval=self.lesion.volume_interval_ml))

    @property
    def size_text(self) -> str:
        """Such as "77 × 60 × 120 mm"."""
        return " × ".join(map(whole_millimetres, self.measurements[:3])) + " mm"

    @property
    def image_text(self) -> str:
        """Such as "series 3, image 17"."""
        image, number = self.stack.image_name(self.index), self.stack.series_number
        return image if number is None else f"series {number}, {image}"

    def sentence(self, subject: str) -> str:
        """The sizes and where to find them. `subject` is such as "The lesion"."""
        if self.diameters is None:
            return f"{subject} ({self.image_text}) could not be outlined from its mark."
        size, across = "at least " * self.lesion.cut_off + self.size_text, self.measurements[2]
        if across.interval and not self.lesion.cut_off:  # The mark shows the other two.
            _, low, high = rounded_within(across.value, across.interval)
            size += f" ({across.label.lower()} {low:g} to {high:g})"
        return f"{subject} ({self.image_text}) measures {size}, {self.lesion.volume_text}."

    def as_region(self, index: int = 0, finding: codes.Code = codes.LESION) -> Region:
        """The lesion as a region with its sizes and warnings, in the colour of its `index`."""
        region = self.lesion.as_region(self.stack, index, finding)
        if self.diameters is None:
            return region
        return replace(
            region,
            measurements=self.measurements,
            notes=(*region.notes, *self._longer_elsewhere(self.diameters)),
            details={"series_number": self.stack.series_number, "image": self.image_text},
        )

    def _longer_elsewhere(self, drawn: Diameters) -> tuple[str, ...]:
        if not drawn.drawn_axes:
            return ()
        own = diameters_of(self.lesion.mask)
        if own.lengths_mm[0] <= _MUCH_LONGER * drawn.lengths_mm[0]:
            return ()
        image = self.stack.image_name(own.index)
        return (f"The long axis is the reader's own. The grown outline is longer on {image}.",)


def sized_lesions(sources: LesionSources, stack: Stack, volume: Volume) -> list[SizedLesion]:
    """Outline the lesions on a stack, for their sizes alone."""
    lesions = outline_lesions(sources, stack, volume).lesions
    return [SizedLesion(lesion, stack, volume) for lesion in lesions]


def whole_millimetres(length: Measurement) -> str:
    """A length without its unit, no more exact than its interval or a millimetre."""
    value = rounded_within(length.value, length.interval)[0] if length.interval else length.value
    return f"{max(value, 1):.0f}"
