"""A study as pipelines see it: stacks of slices, and the other objects beside them."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import cast

from pydicom import Dataset, dcmread

from pipelines.arrays import Values
from pipelines.dicom.loading import StoredFrame, StoredValues, load_frames, trace_image
from pipelines.dicom.parser import DEFLATED, ParsedHeader, parse_file
from pipelines.dicom.pixels import StoredPixels
from pipelines.dicom.values import ValueTransform, adc_unit_mm2_s
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Volume


@dataclass(frozen=True, slots=True)
class Instance:
    """One DICOM file. It holds no dataset, so a study of any size fits in memory."""

    path: Path
    sop_uid: str
    sop_class_uid: str
    series_uid: str
    modality: str
    pixels: StoredPixels | None = field(default=None, compare=False, repr=False)
    stand_ins: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)
    """By keyword, the UIDs that the file lacks and was given."""

    def header(self) -> Dataset:
        return self._read(stop_before_pixels=True)

    def dataset(self) -> Dataset:
        return self._read(stop_before_pixels=False)

    def _read(self, *, stop_before_pixels: bool) -> Dataset:
        dataset = dcmread(self.path, stop_before_pixels=stop_before_pixels, force=True)
        for keyword, uid in self.stand_ins:
            setattr(dataset, keyword, uid)
        if self.pixels and not dataset.file_meta.get("TransferSyntaxUID"):
            dataset.file_meta.add_new("TransferSyntaxUID", "UI", self.pixels.format.syntax)
        return dataset


@dataclass(frozen=True, slots=True)
class Frame:
    """Where one slice of a stack is stored."""

    instance: Instance
    number: int | None = None
    """From 1 in a multi-frame object; None in a classic one."""
    scale: ValueTransform = field(default=ValueTransform(), compare=False, repr=False)

    def stored(self) -> StoredFrame:
        if not (pixels := self.instance.pixels):
            raise InputError("An image of the stack has no pixel data")
        return StoredFrame(self.instance.path, pixels, (self.number or 1) - 1, self.scale)


class Kind(StrEnum):
    """What a stack shows: an MR weighting, a derived map or CT."""

    T1 = "t1"
    T2 = "t2"
    PD = "pd"
    STIR = "stir"
    FLAIR = "flair"
    DWI = "dwi"
    ADC = "adc"
    WATER = "water"
    FAT = "fat"
    CT = "ct"
    OTHER = "other"


class Contrast(StrEnum):
    """Whether a stack was acquired after a contrast agent was given."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """What the headers say of how a stack was made; None where they are silent."""

    repetition_time_ms: float | None = None
    echo_time_ms: float | None = None
    inversion_time_ms: float | None = None
    flip_angle_deg: float | None = None
    field_strength_t: float | None = None
    acquired: datetime | None = None
    contrast_started: datetime | None = None
    manufacturer: str = ""
    model: str = ""
    institution: str = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Stack:
    """Parallel slices of one kind, b-value, echo, phase and station, from one series."""

    series_uid: str
    series_number: int | None
    description: str
    modality: str
    frame_of_reference_uid: str
    body_part: str
    laterality: str
    """`L`, `R`, `B` or empty."""
    kind: Kind
    fat_suppressed: bool
    contrast: Contrast
    b_value: float | None
    acquisition: Acquisition
    grid: Grid
    frames: tuple[Frame, ...]
    """One for each slice of `grid`."""
    gaps: tuple[int, ...] = ()
    """Indices of the slices after which one or more are missing."""
    repeats: tuple[tuple[Frame, ...], ...] = ()
    """The other directions and averages of a b-value, each laid out as `frames` is."""
    weighting: Kind = Kind.OTHER
    """T1, T2 or PD where known, for Dixon water and fat images too."""
    phase: int = 0
    """Its place in time among the `phases` stacks of its series that differ in nothing else."""
    phases: int = 1
    computed: bool = False
    """A DWI that the scanner extrapolated, which has no place in an ADC fit."""
    reformatted: bool = False
    adc_unit_mm2_s: float | None = None
    """What an ADC map's rescaled value of 1 stands for, if the site has said so."""
    kind_reason: str = ""
    contrast_reason: str = ""

    @property
    def all_frames(self) -> tuple[tuple[Frame, ...], ...]:
        return (self.frames, *self.repeats)

    @property
    def instances(self) -> tuple[Instance, ...]:
        return tuple(dict.fromkeys(frame.instance for run in self.all_frames for frame in run))

    @property
    def label(self) -> str:
        """Tells it from its series' other stacks: "dwi b=800", "t1 fat-suppressed phase 2/3"."""
        words = [self.kind.value]
        if self.b_value is not None:
            words.append(f"b={self.b_value:g}" + " computed" * self.computed)
        if self.fat_suppressed and self.kind in (Kind.T1, Kind.T2, Kind.PD, Kind.FLAIR):
            words.append("fat-suppressed")
        if self.phases > 1:
            words.append(f"phase {self.phase + 1}/{self.phases}")
        return " ".join(words)

    def image_name(self, index: int) -> str:
        """By the scanner's number, which viewers show. It often runs against the stack's order."""
        frame = self.frames[index]
        if frame.number is not None:
            return f"frame {frame.number}"
        parse_file(frame.instance.path, parsed := ParsedHeader())
        number = parsed.attributes.number("InstanceNumber")
        return "unnumbered image" if number is None or number % 1 else f"image {number:.0f}"

    def load(self) -> Volume:
        """Real values: HU for CT, mm²/s for ADC, and for other MR what compares across scans.

        With `repeats` it is their trace image. Raises InputError if pixels or units are unsound.
        """
        signal = self.modality == "MR" and self.kind is not Kind.ADC
        runs = [[frame.stored() for frame in run] for run in self.all_frames]
        loaded = (load_frames(run, self.grid.shape, signal=signal) for run in runs)
        if self.repeats:
            values = trace_image(loaded, len(runs), is_weighted=bool(self.b_value))
        else:
            values = next(loaded)
        if self.kind is Kind.ADC:
            unit = self.frames[0].scale.unit
            values *= self.adc_unit_mm2_s or adc_unit_mm2_s(values, unit, self.description)
        return Volume(values, self.grid)

    def open(self) -> Volume:
        """As `load`, but a slice is read when it is indexed, so a long CT needs little memory.

        Index or crop the values before computing with them.
        """
        frames = [frame.stored() for frame in self.frames]
        forms = {frame.pixels.format for frame in frames if frame.pixels.format.frames > 1}
        # One slice of a packed multi-frame object costs a reading of the whole file.
        is_packed = any(form.is_compressed or form.syntax == DEFLATED for form in forms)
        if is_packed or self.repeats or self.kind is Kind.ADC:
            return self.load()
        values = StoredValues(frames, self.grid.shape, signal=self.modality == "MR")
        return Volume(cast(Values, values), self.grid)


@dataclass(frozen=True)
class Choice:
    """Why a series was taken or left."""

    series_uid: str
    description: str
    chosen: bool
    reason: str


@dataclass(frozen=True)
class Skipped:
    """A file or series that gave no stack, and why."""

    paths: tuple[Path, ...]
    reason: str
    series_uid: str = ""
    is_loss: bool = False
    """Whether an analysis may miss it, as it would not miss a localiser, screenshot or copy."""


@dataclass(frozen=True)
class Patient:
    """The patient, as a study's images name them."""

    id: str
    issuer: str
    name: str
    birth_date: date | None
    sex: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    """One study, read from its headers. Pixels are read only when a stack is loaded."""

    uid: str
    patient: Patient
    started: datetime | None
    description: str
    accession_number: str
    instances: tuple[Instance, ...]
    """Every readable object, coread's own results left out."""
    stacks: tuple[Stack, ...]
    annotations: tuple[Instance, ...]
    """SEG, RTSTRUCT, SR and presentation states."""
    photographs: tuple[Instance, ...]
    skipped: tuple[Skipped, ...]
    is_phantom: bool
    """Whether every image carries the phantom marker; a viewer's marks on it need not."""
    holds_phantom: bool = False
    """Whether any object does, which is enough to make a model trained on it a phantom's."""
    conflict: str | None = None
    """Why nothing may be analysed, such as mixed patients."""
