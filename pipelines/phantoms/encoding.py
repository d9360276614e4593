"""Writes volumes as a marked phantom study, in the manner of one vendor's scanner."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid

from pipelines.identity import derived_uid
from pipelines.imaging import Kind, Study, read_study
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.phantoms.enhanced import enhanced_attributes
from pipelines.phantoms.protocols import classic_attributes, stored_values, usual_description
from pipelines.phantoms.series import Image, Series, Vendor
from pipelines.phantoms.writing import FileWriter, dataset_of, decimals, plane_attributes

__all__ = ["Image", "PhantomStudy", "Series", "Vendor"]

_BETWEEN_SERIES = timedelta(minutes=5)
_SOP_CLASSES = {
    ("MR", False): uid.MRImageStorage,
    ("MR", True): uid.EnhancedMRImageStorage,
    ("CT", False): uid.CTImageStorage,
    ("CT", True): uid.EnhancedCTImageStorage,
}


@dataclass(frozen=True)
class PhantomStudy:
    """A synthetic study, which writes its series as DICOM. The same fields give the same UIDs."""

    patient_id: str
    """Such as `PHANTOM-ALT-7`. Studies that share it are one patient's."""
    _: KW_ONLY
    started: datetime = datetime(2026, 1, 15, 9)
    description: str = "Phantom"
    vendor: Vendor = Vendor.SIEMENS
    body_part: str = ""
    laterality: str = ""
    institution: str = "Phantom site"
    patient_name: str = ""
    """Empty gives `Phantom^<id>`."""
    birth_date: date = date(1970, 1, 1)
    sex: str = "O"

    @property
    def uid(self) -> str:
        return self.uid_of("study")

    def uid_of(self, *parts: object) -> str:
        """A UID for anything within this study."""
        return derived_uid("phantom", self, *parts)

    def dataset(self) -> Dataset:
        """The marked patient, study and equipment attributes that all its objects share."""
        return dataset_of(
            SpecificCharacterSet="ISO_IR 192",
            PatientID=self.patient_id,
            PatientName=self.patient_name or f"Phantom^{self.patient_id}",
            PatientBirthDate=f"{self.birth_date:%Y%m%d}",
            PatientSex=self.sex,
            StudyInstanceUID=self.uid,
            **_dated(self.started, "Study"),
            StudyID="1",
            StudyDescription=self.description,
            AccessionNumber=f"PH{self.uid[-10:]}",
            ReferringPhysicianName="",
            Manufacturer=self.vendor.value,
            ManufacturerModelName="Phantom",
            DeviceSerialNumber="0",
            InstitutionName=self.institution,
            SoftwareVersions=PHANTOM_MARKER,
        )

    def write(self, folder: Path, series: Sequence[Series | Image]) -> Study:
        """Write the series, numbered from 1, and read them back. An image is a series of one."""
        files = []
        for number, one in enumerate(series, 1):
            whole = Series([one]) if isinstance(one, Image) else one
            files += self.write_series(folder, whole, number)
        return read_study(files)

    def write_series(self, folder: Path, series: Series, number: int) -> list[Path]:
        """Series are five minutes apart, in the order of their numbers."""
        folder = folder / f"{self.started:%Y%m%d}-series-{number:02}"
        folder.mkdir(parents=True, exist_ok=True)
        started = self.started + number * _BETWEEN_SERIES
        injected = _injection(series, started)
        write = self._write_enhanced if series.enhanced else self._write_classic
        return write(folder, series, self._shared(series, number, started), started, injected)

    def _shared(self, series: Series, number: int, started: datetime) -> Dataset:
        first = series.images[0]
        modality = "CT" if first.kind is Kind.CT else "MR"
        dataset = dataset_of(
            SOPClassUID=_SOP_CLASSES[modality, series.enhanced],
            Modality=modality,
            SeriesInstanceUID=self.uid_of("series", number),
            SeriesNumber=number,
            SeriesDescription=series.description or usual_description(first, self.vendor),
            **_dated(started, "Series"),
            FrameOfReferenceUID=self.uid_of("frame of reference"),
            PositionReferenceIndicator="",
            PatientPosition="HFS",
            Rows=first.volume.grid.rows,
            Columns=first.volume.grid.columns,
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=0,
        )
        dataset.update(self.dataset())
        if self.body_part:
            dataset.BodyPartExamined = self.body_part
        return dataset

    def _write_classic(
        self, folder: Path, series: Series, shared: Dataset, at: datetime, injected: datetime | None
    ) -> list[Path]:
        files: list[Path] = []
        for order, image in enumerate(series.images, 1):
            stored, dataset = stored_values(image, self.vendor)
            acquired = at + timedelta(seconds=image.after_s)
            dataset.update(shared)
            dataset.update(classic_attributes(image, self.vendor))
            dataset.update(dataset_of(**plane_attributes(image.volume.grid)))
            dataset.update(dataset_of(**_dated(acquired, "Acquisition", "Content")))
            dataset.AcquisitionNumber = order
            dataset.ImageLaterality = self.laterality or "U"
            if injected:
                dataset.ContrastBolusAgent = "Iodine" if image.kind is Kind.CT else "Gadolinium"
                dataset.ContrastBolusStartTime = f"{injected:%H%M%S}"
            writer = FileWriter(_edited(dataset, series.attributes), implicit_vr=series.implicit_vr)
            for pixels, origin_mm in zip(stored, image.volume.grid.origins_mm, strict=True):
                files.append(folder / f"{len(files) + 1:05}.dcm")
                own = dataset_of(
                    SOPInstanceUID=derived_uid(shared.SeriesInstanceUID, len(files)),
                    InstanceNumber=len(files),
                    ImagePositionPatient=decimals(origin_mm),
                )
                writer.write(files[-1], own, pixels.tobytes())
        return files

    def _write_enhanced(
        self, folder: Path, series: Series, shared: Dataset, at: datetime, injected: datetime | None
    ) -> list[Path]:
        stored, scalings = zip(*(stored_values(i, self.vendor) for i in series.images), strict=True)
        shared.update(enhanced_attributes(series.images, scalings, at, injected))
        shared.update(dataset_of(**_dated(at, "Content")))
        anatomy = shared.SharedFunctionalGroupsSequence[0].FrameAnatomySequence[0]
        anatomy.FrameLaterality = self.laterality or "U"
        writer = FileWriter(_edited(shared, series.attributes), implicit_vr=series.implicit_vr)
        own = dataset_of(SOPInstanceUID=derived_uid(shared.SeriesInstanceUID, 1), InstanceNumber=1)
        writer.write(folder / "00001.dcm", own, b"".join(part.tobytes() for part in stored))
        return [folder / "00001.dcm"]


def _injection(series: Series, started: datetime) -> datetime | None:
    if not series.contrast:
        return None
    delays_s = sorted({image.after_s for image in series.images})
    return started + timedelta(seconds=sum(delays_s[:2]) / 2 if len(delays_s) > 1 else -70)


def _dated(moment: datetime, *prefixes: str) -> dict[str, Any]:
    parts = {"Date": f"{moment:%Y%m%d}", "Time": f"{moment:%H%M%S}"}
    return {prefix + part: value for prefix in prefixes for part, value in parts.items()}


def _edited(dataset: Dataset, attributes: Mapping[str, Any]) -> Dataset:
    """A copy: setting a keyword would change an element that other images share."""
    edited = Dataset({e.tag: e for e in dataset if e.keyword not in attributes})
    edited.update(dataset_of(**{k: value for k, value in attributes.items() if value is not None}))
    return edited
