"""One study's tumours, each divided into habitats."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Values
from pipelines.habitat.habitats import OUTSIDE
from pipelines.habitat.method.contrast import judge_contrast
from pipelines.habitat.method.edges import REACH, settle_edges
from pipelines.habitat.method.labelling import Neighbourhood, label_voxels
from pipelines.habitat.method.maps import Maps
from pipelines.habitat.method.scans import Aligned, Scans, align
from pipelines.habitat.model import NaiveBayes
from pipelines.habitat.series import StudyInputs
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging import Contrast, Mask, require_no_gap
from pipelines.imaging.selection import name_of
from pipelines.regions import Lesion, outline_lesions

_MAX_UNSEEN = 0.02
"""The share of a tumour that a series may miss; the other maps and the neighbours decide there."""


@dataclass(frozen=True, kw_only=True)
class Part:
    """A habitat or a whole tumour. A mean is None where no voxel gives one."""

    mask: Mask
    share: float
    adc_mm2_s: float | None
    fat_fraction: float | None
    enhancement_fraction: float | None


@dataclass(frozen=True, kw_only=True)
class Tumour:
    """One tumour, measured whole and by habitat."""

    lesion: Lesion
    aligned: Aligned
    whole: Part
    habitats: tuple[Part, ...]
    """In the order of `HABITATS`; empty if they are withheld."""
    withheld: str | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class HabitatAnalysis:
    """One study's scans and analysed tumours."""

    scans: Scans
    tumours: tuple[Tumour, ...]
    """The largest first."""
    notes: tuple[str, ...]
    has_enhancement: bool


def analyse(visit: StudyInputs, model: NaiveBayes, settings: HabitatSettings) -> HabitatAnalysis:
    """Outline a study's tumours, align its series and divide each tumour into habitats."""
    series, scans = visit.series, Scans.load(visit.series)
    outlined = outline_lesions(visit.sources, series.reference, scans.reference)
    lesions = sorted(outlined.lesions, key=lambda lesion: -lesion.mask.volume_ml)
    aligned = [align(scans, one.mask, correct_motion=settings.correct_motion) for one in lesions]
    no_enhancement, notes = judge_contrast(series, *aligned[0].volumes[-2:])
    if series.water.contrast is Contrast.YES:
        notes.append("The Dixon series follows contrast, which lowers the fat fraction.")
    tumours = tuple(
        _divide(lesion, placed, model, settings, no_enhancement)
        for lesion, placed in zip(lesions, aligned, strict=True)
    )
    return HabitatAnalysis(scans, tumours, (*outlined.notes, *notes), not no_enhancement)


def _divide(
    lesion: Lesion,
    aligned: Aligned,
    model: NaiveBayes,
    settings: HabitatSettings,
    no_enhancement: str | None,
) -> Tumour:
    mask, blur_mm, spacing_mm = lesion.mask, aligned.blur_mm(), lesion.mask.grid.spacing_mm
    for stack in aligned.scans.series.measured:
        require_no_gap(mask, stack, "The tumour")
    box = mask.box_with(REACH * float(blur_mm.max()))
    corner = tuple(part.start for part in box)
    margins = [(a.start - b.start, b.stop - a.stop) for a, b in zip(mask.box, box, strict=True)]
    inside = np.pad(mask.voxels, margins)
    signals = aligned.signals_on(mask.grid.cropped(box))
    own = [signal[inside] for signal in signals]
    maps = aligned.scans.maps_of(own)
    withheld = (
        lesion.why_no_class or aligned.why_failed or _why_unseen(aligned, own) or no_enhancement
    )

    def part(part_mask: Mask, voxels: NDArray[np.bool_] | slice) -> Part:
        return Part(
            mask=part_mask,
            share=part_mask.volume_ml / mask.volume_ml,
            adc_mm2_s=_mean(maps.adc_mm2_s[voxels]),
            fat_fraction=_mean(maps.fat_fraction[voxels]),
            enhancement_fraction=None
            if no_enhancement
            else _mean(maps.enhancement_fraction[voxels]),
        )

    habitats: tuple[Part, ...] = ()
    if not withheld:
        neighbours = Neighbourhood.of(spacing_mm, blur_mm)
        labels = label_voxels(
            model, maps.features(), inside, neighbours, weight=settings.mrf_weight
        )
        if settings.partial_volume:
            labels = settle_edges(labels, aligned.scans.mixing(signals), spacing_mm, blur_mm)
        own_labels = labels[inside]
        habitats = tuple(
            part(Mask.of(labels == code, mask.grid, corner), own_labels == code)
            for code in range(OUTSIDE)
        )
    return Tumour(
        lesion=lesion,
        aligned=aligned,
        whole=part(mask, slice(None)),
        habitats=habitats,
        withheld=withheld,
        notes=(*lesion.warnings, *_motion_notes(aligned)),
    )


def _mean(values: Values) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean(dtype=float)) if len(known) else None


def _why_unseen(aligned: Aligned, signals: list[Values]) -> str | None:
    for stack, signal in zip(aligned.scans.series.measured, signals, strict=True):
        if (unseen := np.isnan(signal).mean()) > _MAX_UNSEEN:
            return f"{unseen:.0%} of the tumour lies outside {name_of(stack)}."
    return None


def _motion_notes(aligned: Aligned) -> list[str]:
    used = [motion for motion in aligned.motions if motion.corrects]
    moved = ", ".join(f"{motion.name} by {motion.found.shift_mm:.0f} mm" for motion in used)
    doubtful = ", ".join(one.name for one in aligned.motions if one.unconfirmed and not one.failed)
    notes = (
        moved and f"Motion between series was corrected: {moved}.",
        doubtful and f"Alignment could not be confirmed ({doubtful}); check it on the maps.",
    )
    return [note for note in notes if note]


def warm() -> None:
    """Compile the kernels that `analyse` uses."""
    from pipelines.imaging.grid import Grid, Volume
    from pipelines.imaging.processing.registration import register_rigid

    values = np.random.default_rng(0).uniform(0, 1, (6, 24, 24)).astype(np.float32)
    volume, size_mm = Volume(values, Grid.axial(values.shape, (2, 2, 2))), (2, 2, 2)
    register_rigid(volume, volume)
    features = Maps(*[values.ravel()] * 3).features()
    model = NaiveBayes(np.zeros((4, 3)), np.ones((4, 3)))
    labels = label_voxels(
        model, features, values > -1, Neighbourhood.of(size_mm, size_mm), weight=1
    )
    settle_edges(labels, [values], size_mm, size_mm)
