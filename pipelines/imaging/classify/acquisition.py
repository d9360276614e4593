"""What slices have in common, parsed once for each distinct set of bytes and then shared."""

import re
import struct
from dataclasses import dataclass
from functools import lru_cache

from pipelines.dicom.attributes import AttributeKey, Attributes, RawValues
from pipelines.imaging.study import Acquisition

_READ = AttributeKey("""
    SpecificCharacterSet Modality SeriesNumber SeriesDescription ProtocolName FrameOfReferenceUID
    BodyPartExamined Anatomy.CodeMeaning Laterality ImageLaterality FrameLaterality Manufacturer
    ManufacturerModelName InstitutionName ImageType FrameType SiemensImageType GEComponent
    ComplexImageComponent AcquisitionContrast ScanningSequence SequenceVariant ScanOptions
    SequenceName PulseSequenceName GEPulseSequence EchoPulseSequence EchoPlanarPulseSequence
    SteadyStatePulseSequence InversionRecovery SpectrallySelectedSuppression
    SpectrallySelectedExcitation GESaturation PhilipsSPIR RepetitionTime EchoTime EffectiveEchoTime
    EchoNumbers InversionTime InversionTimes FlipAngle MagneticFieldStrength ContrastBolusAgent
    ContrastBolusVolume Agent.CodeMeaning ContrastBolusAgentAdministered SliceThickness
    SpacingBetweenSlices StackID Mapping.Unit.CodeValue RescaleType
""")
_VENDORS = ("SIEMENS", "GE", "PHILIPS", "CANON", "TOSHIBA", "HITACHI", "FUJI", "UIH", "BRUKER")
_GE_COMPONENTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_SEQUENCE_B = re.compile(r"(?:ep|re|se)[a-z0-9]*_b(\d+)(?![\d_])", re.IGNORECASE)
_COMMENT_B = re.compile(rb"\bb\s*=\s*(\d+)")
_DIFFUSION = re.compile("dw|dti|diff", re.IGNORECASE)
_MAX_B_VALUE = 50_000


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class AcquisitionAttributes:
    """Classic, enhanced and private attributes, in the classic image's terms."""

    modality: str
    series_number: int | None
    description: str
    protocol: str
    frame_of_reference_uid: str
    body_part: str
    laterality: str
    vendor: str
    image_type: tuple[str, ...]
    stated_weighting: str
    technique: frozenset[str]
    """Scanning Sequence and Sequence Variant."""
    options: frozenset[str]
    sequence_name: str
    unit: str
    acquisition: Acquisition
    echo_number: float | None
    agent: str
    administered: bool | None
    thickness_mm: float | None
    spacing_mm: float | None
    stack_id: str

    def may_be(self, vendor: str) -> bool:
        """Whether that vendor's private attributes can be trusted here."""
        return self.vendor in (vendor, "")


def read_attributes(header: Attributes) -> AcquisitionAttributes:
    """Reads a slice's acquisition attributes. Slices that agree on them share one object."""
    return _attributes(_READ.values(header.raw), header.order)


@lru_cache(maxsize=1024)
def _attributes(values: RawValues, order: str) -> AcquisitionAttributes:
    header = _READ.attributes(values, order)
    manufacturer = header.text("Manufacturer")
    vendor = next((name for name in _VENDORS if manufacturer.upper().startswith(name)), "")
    may_be_ge = vendor in ("GE", "")
    number, volume_ml = header.number("SeriesNumber"), header.number("ContrastBolusVolume")
    sides = (header.code(name) for name in ("FrameLaterality", "ImageLaterality", "Laterality"))
    names = [header.text("SequenceName"), header.text("PulseSequenceName")]
    names.append(header.text("GEPulseSequence") if may_be_ge else "")
    return AcquisitionAttributes(
        modality=header.code("Modality").upper(),
        series_number=None if number is None else int(number),
        description=header.text("SeriesDescription"),
        protocol=header.text("ProtocolName"),
        frame_of_reference_uid=header.code("FrameOfReferenceUID"),
        body_part=(header.code("BodyPartExamined") or header.text("Anatomy.CodeMeaning")).upper(),
        laterality=next((side for side in sides if side in ("L", "R", "B")), ""),
        vendor=vendor,
        image_type=_image_type(header, may_be_ge),
        stated_weighting=header.code("AcquisitionContrast"),
        technique=_technique(header),
        options=_options(header, may_be_ge),
        sequence_name=" ".join(filter(None, names)),
        unit=header.text("Mapping.Unit.CodeValue") or header.text("RescaleType"),
        acquisition=_acquisition(header),
        echo_number=header.number("EchoNumbers"),
        agent=header.text("ContrastBolusAgent")
        or header.text("Agent.CodeMeaning")
        or (f"{volume_ml:g} mL" if volume_ml else ""),
        administered={"YES": True, "NO": False}.get(header.code("ContrastBolusAgentAdministered")),
        thickness_mm=abs(header.number("SliceThickness") or 0) or None,
        spacing_mm=abs(header.number("SpacingBetweenSlices") or 0) or None,
        stack_id=header.code("StackID"),
    )


def _image_type(header: Attributes, may_be_ge: bool) -> tuple[str, ...]:
    values = [*header.codes("FrameType"), *header.codes("ImageType")]
    values += header.codes("SiemensImageType") + header.codes("ComplexImageComponent")
    if may_be_ge and header.code("Modality") == "MR":
        values.append(_GE_COMPONENTS.get(int(header.binary("GEComponent", "h") or 0), ""))
    return tuple(value for value in dict.fromkeys(values) if value not in ("", "MIXED"))


def _technique(header: Attributes) -> frozenset[str]:
    enhanced = {
        "SE": header.code("EchoPulseSequence") in ("SPIN", "BOTH"),
        "GR": header.code("EchoPulseSequence") in ("GRADIENT", "BOTH"),
        "EP": header.code("EchoPlanarPulseSequence") == "YES",
        "IR": header.code("InversionRecovery") == "YES",
        "TRSS": header.code("SteadyStatePulseSequence") in ("FREE_PRECESSION", "TIME_REVERSED"),
    }
    classic = re.split(
        r"[\\_ ]+", f"{header.code('ScanningSequence')} {header.code('SequenceVariant')}"
    )
    return frozenset([*filter(None, classic), *(term for term, holds in enhanced.items() if holds)])


def _options(header: Attributes, may_be_ge: bool) -> frozenset[str]:
    options = set(header.codes("ScanOptions"))
    if (
        header.code("SpectrallySelectedSuppression") in ("FAT", "FAT_AND_WATER")
        or header.code("SpectrallySelectedExcitation") == "WATER"
        or header.code("PhilipsSPIR") == "Y"
        or (may_be_ge and header.binary("GESaturation", "h") == 1)
    ):
        options.add("FS")
    return frozenset(options)


def _acquisition(header: Attributes) -> Acquisition:
    def positive(*numbers: float | None) -> float | None:
        return next((number for number in numbers if number and number > 0), None)

    field_t = positive(header.number("MagneticFieldStrength"))
    return Acquisition(
        repetition_time_ms=positive(header.number("RepetitionTime")),
        echo_time_ms=positive(header.binary("EffectiveEchoTime", "d"), header.number("EchoTime")),
        inversion_time_ms=positive(
            header.binary("InversionTimes", "d"), header.number("InversionTime")
        ),
        flip_angle_deg=positive(header.number("FlipAngle")),
        # Older GE scanners write gauss.
        field_strength_t=field_t / 10_000 if field_t and field_t > 100 else field_t,
        manufacturer=header.text("Manufacturer"),
        model=header.text("ManufacturerModelName"),
        institution=header.text("InstitutionName"),
    )


def read_b_value(header: Attributes, attributes: AcquisitionAttributes) -> float | None:
    """The b-value in s/mm², wherever the vendor put it. Philips and GE write 0 on all MR."""
    if attributes.modality != "MR":
        return None
    found = [header.binary("DiffusionBValue", "d")]
    if attributes.may_be("SIEMENS"):
        named = _SEQUENCE_B.search(attributes.sequence_name)
        found += [header.number("SiemensBValue"), header.number("SiemensXABValue")]
        found.append(_csa_b_value(header.raw.get("SiemensImageHeader", b"")))
        found.append(float(named[1]) if named else None)
    # On GE's other sequences this attribute holds something else.
    if attributes.may_be("GE") and (
        "EP" in attributes.technique
        or not attributes.technique
        or _DIFFUSION.search(f"{attributes.description} {attributes.sequence_name}")
    ):
        found += [value % 1e9 for value in header.numbers("GEBValue")[:1]]
    if attributes.may_be("PHILIPS"):
        found.append(header.binary("PhilipsBValue", "f"))
    if attributes.vendor in ("CANON", "TOSHIBA"):
        commented = _COMMENT_B.search(header.raw.get("ImageComments", b""))
        found.append(float(commented[1]) if commented else None)
    # GE too can add 1e9 in the standard attribute, and Philips writes huge values on maps.
    stated = (value % 1e9 if value < 1e10 else value for value in found if value is not None)
    return next((float(round(value)) for value in stated if 0 <= value <= _MAX_B_VALUE), None)


def _csa_b_value(csa: bytes) -> float | None:
    """A CSA entry is a 64-byte name and five words, then items of four words and a string."""
    at = csa.find(b"B_value\0")
    if at < 0 or at + 100 > len(csa):
        return None
    items, _, _, length = struct.unpack_from("<4i", csa, at + 76)
    if items < 1 or not 0 < length < 64:
        return None
    return Attributes({"b": csa[at + 100 : at + 100 + length].split(b"\0")[0]}).number("b")
