"""How each vendor's classic images say what they are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from pipelines.imaging.study import Kind
from pipelines.phantoms.series import Image, Vendor
from pipelines.phantoms.writing import dataset_of


@dataclass(frozen=True)
class Protocol:
    """The sequence and timing of one kind of MR image."""

    description: str
    sequence: tuple[str, ...]
    repetition_time_ms: float
    echo_time_ms: float
    flip_angle_deg: float = 90
    inversion_time_ms: float | None = None


PROTOCOLS = {
    Kind.T1: Protocol("T1 TSE", ("SE",), 550, 11),
    Kind.T2: Protocol("T2 TSE", ("SE",), 4200, 90),
    Kind.PD: Protocol("PD TSE", ("SE",), 3000, 25),
    Kind.STIR: Protocol("STIR", ("SE", "IR"), 4500, 55, inversion_time_ms=160),
    Kind.FLAIR: Protocol("FLAIR", ("SE", "IR"), 9000, 110, inversion_time_ms=2500),
    Kind.DWI: Protocol("DWI", ("SE", "EP"), 5000, 65),
    Kind.ADC: Protocol("ADC", ("SE", "EP"), 5000, 65),
    Kind.WATER: Protocol("T1 Dixon", ("GR",), 6.8, 2.4, 10),
    Kind.FAT: Protocol("T1 Dixon", ("GR",), 6.8, 2.4, 10),
    Kind.OTHER: Protocol("GRE", ("GR",), 600, 20, 20),
}
_IMAGE_TYPES = {
    Vendor.SIEMENS: {
        None: r"ORIGINAL\PRIMARY\M\ND\NORM",
        Kind.DWI: r"DERIVED\PRIMARY\DIFFUSION\TRACEW\ND",
        Kind.ADC: r"DERIVED\PRIMARY\DIFFUSION\ADC\ND",
        Kind.WATER: r"DERIVED\PRIMARY\DIXON\WATER\ND",
        Kind.FAT: r"DERIVED\PRIMARY\DIXON\FAT\ND",
    },
    Vendor.GE: {
        None: r"ORIGINAL\PRIMARY\OTHER",
        Kind.ADC: r"DERIVED\PRIMARY\ADC\ADC",
        Kind.WATER: r"DERIVED\PRIMARY\DIXON\WATER",
        Kind.FAT: r"DERIVED\PRIMARY\DIXON\FAT",
    },
    Vendor.PHILIPS: {
        None: r"ORIGINAL\PRIMARY\M_SE\M\SE",
        Kind.ADC: r"ORIGINAL\PRIMARY\ADC_UNSPECIFIED\ADC\UNSPECIFIED",
        Kind.WATER: r"DERIVED\PRIMARY\W\W\DERIVED",
        Kind.FAT: r"DERIVED\PRIMARY\F\F\DERIVED",
    },
    Vendor.CANON: {
        None: r"ORIGINAL\PRIMARY\OTHER",
        Kind.ADC: r"DERIVED\PRIMARY\OTHER",
        Kind.WATER: r"DERIVED\PRIMARY\WATER",
        Kind.FAT: r"DERIVED\PRIMARY\FAT",
    },
}


def usual_description(image: Image, vendor: Vendor) -> str:
    """Returns the Series Description that a vendor would give such an image."""
    if image.kind is Kind.ADC and vendor is Vendor.GE:
        return "ADC (10^-6 mm2/s)"
    return "CT" if image.kind is Kind.CT else PROTOCOLS[image.kind].description


def stored_values(image: Image, vendor: Vendor) -> tuple[NDArray[np.uint16], Dataset]:
    """The pixels, and the attributes that turn them back into the image's values."""
    values, scaling = image.volume.values, Dataset()
    gain, offset = 1.0, 0
    if image.kind is Kind.CT:
        offset = 1024
        scaling.update(dataset_of(RescaleIntercept=-offset, RescaleSlope=1, RescaleType="HU"))
    elif image.kind is Kind.ADC:
        gain = 1e6
        if vendor is Vendor.PHILIPS:
            scaling.update(dataset_of(RescaleIntercept=0, RescaleSlope=0.001))
            scaling.RescaleType = "10^-3 mm^2/s"
    elif vendor is Vendor.PHILIPS:
        # Philips fills twelve bits in every scan; only its private slope leads back to the signal.
        gain = float(np.float32(4095 / (values.max() or 1)))
        scaling.update(dataset_of(RescaleIntercept=0, RescaleSlope=1.5, RescaleType="normalized"))
        scaling.private_block(0x2005, "Philips MR Imaging DD 001", True).add_new(0x0E, "FL", gain)
    return np.clip(np.rint(values * gain + offset), 0, 65535).astype("<u2"), scaling


def classic_attributes(image: Image, vendor: Vendor) -> Dataset:
    """Builds the attributes that say what kind of image a single-frame file holds."""
    if image.kind is Kind.CT:
        return dataset_of(ImageType=r"ORIGINAL\PRIMARY\AXIAL", KVP=120)
    protocol, types = PROTOCOLS[image.kind], _IMAGE_TYPES[vendor]
    dataset = dataset_of(
        ImageType=types.get(image.kind, types[None]),
        ScanningSequence=list(protocol.sequence),
        SequenceVariant="NONE",
        ScanOptions="FS" if image.fat_suppressed else "",
        MRAcquisitionType="2D",
        RepetitionTime=protocol.repetition_time_ms,
        EchoTime=protocol.echo_time_ms,
        FlipAngle=protocol.flip_angle_deg,
        EchoTrainLength=None,
        MagneticFieldStrength=1.5,
    )
    if protocol.inversion_time_ms:
        dataset.InversionTime = protocol.inversion_time_ms
    if image.b_value is not None:
        _add_b_value(dataset, round(image.b_value), vendor)
    return dataset


def _add_b_value(dataset: Dataset, b_value: int, vendor: Vendor) -> None:
    if vendor is Vendor.SIEMENS:
        dataset.private_block(0x0019, "SIEMENS MR HEADER", True).add_new(0x0C, "IS", b_value)
    elif vendor is Vendor.GE:
        values = [b_value and 10**9 + b_value, 8, 0, 0]
        dataset.private_block(0x0043, "GEMS_PARM_01", True).add_new(0x39, "IS", values)
    elif vendor is Vendor.PHILIPS:
        dataset.private_block(0x2001, "Philips Imaging DD 001", True).add_new(0x03, "FL", b_value)
    elif b_value:
        dataset.DiffusionBValue = b_value
