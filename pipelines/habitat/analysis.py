"""One study's tumours, each divided into habitats."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pipelines.arrays import Flags, Values
from pipelines.habitat.channels import FEWEST_MAPS, Channels, MapKind
from pipelines.habitat.habitats import (
    ENHANCING,
    FAT,
    NOVEL,
    OUTSIDE,
    HabitatClass,
    habitats_by,
)
from pipelines.habitat.method.edges import settle_edges
from pipelines.habitat.method.examining import Examined, examine
from pipelines.habitat.method.labelling import HabitatMap, Neighbourhood, label_voxels
from pipelines.habitat.method.maps import Maps
from pipelines.habitat.method.scans import Scans
from pipelines.habitat.method.unreadable import (
    BRIGHT,
    HIGH_ADC_MM2_S,
    lean_signal,
    prevailing,
)
from pipelines.habitat.model import NaiveBayes
from pipelines.habitat.phases import is_t1
from pipelines.habitat.series import StudyInputs
from pipelines.habitat.settings import HabitatSettings
from pipelines.imaging import Contrast, Kind, Mask
from pipelines.regions import Lesion, outline_lesions


@dataclass(frozen=True, kw_only=True)
class Part:
    """A habitat or a whole tumour. A mean is None where no voxel gives one."""

    mask: Mask
    share: float
    adc_mm2_s: float | None
    fat_fraction: float | None
    enhancement_fraction: float | None


@dataclass(frozen=True, kw_only=True)
class Division:
    """A tumour's habitats by some of its maps."""

    maps: frozenset[MapKind]
    whole: Part
    habitats: Mapping[HabitatClass, Part] = field(default_factory=dict)
    """Empty if they are withheld."""
    no_signal: float = 0.0
    """The share that is novel for want of a diffusion signal."""
    bright: float = 0.0
    """The share that is novel for being bright before contrast."""
    enhancing_at_high_adc: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Tumour:
    """One tumour, measured whole and by habitat."""

    lesion: Lesion
    examined: Examined
    division: Division
    withheld: str | None


@dataclass(frozen=True)
class HabitatAnalysis:
    """One study's scans and analysed tumours."""

    scans: Scans
    tumours: tuple[Tumour, ...]
    """The largest first."""
    notes: tuple[str, ...]


def analyse(visit: StudyInputs, model: NaiveBayes, settings: HabitatSettings) -> HabitatAnalysis:
    """Outline a study's tumours, align its series and divide each tumour into habitats."""
    scans = Scans.load(visit.series)
    outlined = outline_lesions(visit.sources, visit.series.reference, scans.reference)
    tumours = []
    for lesion in sorted(outlined.lesions, key=lambda lesion: -lesion.mask.volume_ml):
        examined = examine(scans, lesion.mask, correct_motion=settings.correct_motion)
        withheld = lesion.why_no_class
        if len(examined.maps) < FEWEST_MAPS:
            reasons = " ".join(dict.fromkeys(examined.left_out.values()))
            withheld = withheld or f"They take two of the three maps. {reasons}"
        division = divide(examined, examined.maps, None if withheld else model, settings)
        tumours.append(
            Tumour(lesion=lesion, examined=examined, division=division, withheld=withheld)
        )
    return HabitatAnalysis(scans, tuple(tumours), tuple(outlined.notes))


def divide(
    examined: Examined,
    kinds: Collection[MapKind],
    model: NaiveBayes | None,
    settings: HabitatSettings,
) -> Division:
    """Divide a tumour by some of its maps. With no model it is only measured whole."""
    mask, inside, signals = examined.mask, examined.inside, examined.signals.only(kinds)
    if not kinds:
        whole = _part(mask, 1, Maps(*[np.empty(0, np.float32)] * 3), slice(None))
        return Division(maps=frozenset(), whole=whole)
    blur_mm, spacing_mm = examined.aligned.blur_mm(), mask.grid.spacing_mm
    width = (2 * np.maximum(np.rint(blur_mm / spacing_mm), 1).astype(int) + 1)[1:].tolist()
    around = examined.aligned.scans.maps_of(signals)
    silent = np.zeros_like(inside)
    if signals.diffusion:
        silent = prevailing(examined.floor.hides(signals.diffusion, around.adc_mm2_s), width)
    maps = Maps(
        np.where(silent[inside], np.float32("nan"), around.adc_mm2_s[inside]),
        around.fat_fraction[inside],
        around.enhancement_fraction[inside],
    )
    division = Division(maps=frozenset(kinds), whole=_part(mask, 1, maps, slice(None)))
    if model is None:
        return division
    neighbours = Neighbourhood.of(spacing_mm, blur_mm)
    features = model.as_judged(maps.features())
    labels = label_voxels(model, features, inside, neighbours, weight=settings.mrf_weight)
    classes = habitats_by(kinds)
    labels = np.array([*map(classes.index, classes), OUTSIDE], np.uint8)[labels]
    labels[silent & inside & (labels != FAT)] = NOVEL
    if settings.partial_volume:
        labels = settle_edges(labels, examined.aligned.scans.mixing(signals), spacing_mm, blur_mm)
    bright = prevailing(_bright(examined, signals, around, labels), width) & inside
    bright &= (labels != FAT) & ((labels != ENHANCING) | (not signals.t1))
    labels[bright] = NOVEL
    own, habitats = labels[inside], {}
    for habitat in dict.fromkeys(classes):
        code = classes.index(habitat)
        part = Mask.of(labels == code, mask.grid, examined.corner)
        habitats[habitat] = _part(part, part.volume_ml / mask.volume_ml, maps, own == code)
    free = (own == ENHANCING) & (maps.adc_mm2_s > HIGH_ADC_MM2_S)
    return replace(
        division,
        habitats=habitats,
        no_signal=float((silent & ~bright & (labels == NOVEL))[inside].mean()),
        bright=float(bright[inside].mean()),
        enhancing_at_high_adc=float(free.mean()) if signals.t1 else 0.0,
    )


def _bright(examined: Examined, signals: Channels[Values], maps: Maps, labels: HabitatMap) -> Flags:
    """Lean voxels that outshine both muscle and viable tumour before contrast, as blood does."""
    stacks = examined.aligned.scans.series.measured
    if signals.t1:
        stack, t1 = stacks.t1[0], signals.t1[0]
    else:
        stack, t1 = stacks.dixon[0], signals.dixon[0]
        # A study that has enhanced scans may have its unmarked Dixon among them.
        plain = stack.contrast is Contrast.NO or not (stack.contrast is Contrast.YES or stacks.t1)
        if not (plain and is_t1(stack)):
            return np.zeros_like(examined.inside)
    outside, suppressed = ~examined.inside, stack.fat_suppressed or stack.kind is Kind.WATER
    lean = lean_signal(t1[outside], maps.fat_fraction[outside], fat_suppressed=suppressed)
    if signals.t1 and (viable := labels == ENHANCING).sum() > 0.05 * examined.inside.sum():
        lean = max(lean, float(np.nanmedian(t1[viable])))
    return np.asarray((t1 > BRIGHT * lean) & ~(maps.fat_fraction > 0.25))


def _part(mask: Mask, share: float, maps: Maps, voxels: Flags | slice) -> Part:
    return Part(
        mask=mask,
        share=share,
        adc_mm2_s=_mean(maps.adc_mm2_s[voxels]),
        fat_fraction=_mean(maps.fat_fraction[voxels]),
        enhancement_fraction=_mean(maps.enhancement_fraction[voxels]),
    )


def _mean(values: Values) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean(dtype=float)) if len(known) else None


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
