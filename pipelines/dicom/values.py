"""From stored numbers to real values: rescale, value maps, Philips' scale and ADC units."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Values
from pipelines.dicom.attributes import AttributeKey, Attributes, RawValues
from pipelines.errors import InputError

_READ = AttributeKey("""
    Modality RescaleSlope RescaleIntercept RescaleType PixelRepresentation PhilipsSlope
    PhilipsIntercept PhilipsScaleSlope Modality.LUTDescriptor Modality.LUTData
    Mapping.RealWorldValueSlope Mapping.RealWorldValueIntercept Mapping.RealWorldValueLUTData
    Mapping.RealWorldValueFirstValueMapped Mapping.Unit.CodeValue
""")
_AREA_RATE = re.compile(r"([mucµμ]?)m\s*\^?\s*[2²]\s*(?:/\s*(m?)s|[. ]s-1)", re.IGNORECASE)
_POWER = re.compile(r"(?:10\s*[\^*]*\s*\(?|1e)-\s*(\d{1,2})", re.IGNORECASE)
_SUPERSCRIPTS = str.maketrans("⁻−⁰¹³⁴⁵⁶⁹", "--0134569")
_MM2_PER = {"": 1e6, "c": 100.0, "m": 1.0}
_UNITLESS = frozenset({"", "1", "us", "normalized", "no units"})
_LARGEST_FACTOR = 1e12
_USUAL_ADC_UNITS = (1.0, 1e-3, 1e-6)
_TISSUE_MM2_S = (0.35e-3, 4.5e-3)
"""Narrow enough that a map in units of 1e-5 fits none of the usual ones."""
_CREDIBLE_MM2_S = (0.05e-3, 20e-3)


@dataclass(frozen=True, slots=True)
class ValueTransform:
    """A map from stored numbers to displayed values, or to real-world ones where it has those."""

    slope: float = 1.0
    intercept: float = 0.0
    table: bytes = b""
    """float32 outputs of a look-up table, which then stands in for slope and intercept."""
    first_mapped: int = 0
    to_signal: float = 1.0
    """Undoes the scaling that Philips chooses anew for each scan."""
    unit: str = ""

    def apply(self, stored: NDArray[Any], out: Values, *, signal: bool) -> None:
        factor = self.to_signal if signal else 1.0
        slope, intercept = self.slope * factor, self.intercept * factor
        if self.table:
            table = np.frombuffer(self.table, np.float32)
            stored = table.take(stored.astype(np.int64) - self.first_mapped, mode="clip")
        out[...] = stored
        if slope != 1:
            out *= slope
        if intercept:
            out += intercept


def read_scale(header: Attributes) -> ValueTransform:
    """Reads an image's or a frame's `ValueTransform`, or raises InputError if it is unsound."""
    scale = _scale(_READ.values(header.raw), header.order)
    if not max(abs(scale.slope), abs(scale.intercept), scale.to_signal) < _LARGEST_FACTOR:
        raise InputError("The image's rescaling is out of all proportion")
    return scale


@lru_cache(maxsize=256)
def _scale(values: RawValues, order: str) -> ValueTransform:
    header = _READ.attributes(values, order)
    for name in ("RescaleSlope", "RescaleIntercept"):
        if header.code(name) and header.number(name) is None:
            raise InputError(f"The image's {name} is not a number")
    slope, intercept = header.number("RescaleSlope"), header.number("RescaleIntercept")
    modality = header.code("Modality")
    if slope is None and intercept is None and modality == "MR":
        slope, intercept = header.number("PhilipsSlope"), header.number("PhilipsIntercept")
    unit = header.text("Mapping.Unit.CodeValue")
    mapped_slope = header.binary("Mapping.RealWorldValueSlope", "d")
    mapped_intercept = header.binary("Mapping.RealWorldValueIntercept", "d")
    index_layout = "h" if header.binary("PixelRepresentation", "H") else "H"
    # A map that has a unit, such as % or ms, means what it displays.
    is_signal = header.text("RescaleType").lower() in _UNITLESS and not names_adc_unit(unit)
    private_slope = max(header.binary("PhilipsScaleSlope", "f") or 0, 0) if is_signal else 0

    # A CT's rescale already gives HU; its value maps give other things, such as iodine.
    if modality != "CT" or slope is None:
        if mapped_slope and (slope is None or not private_slope):
            to_signal = 1 / abs(mapped_slope) / private_slope if private_slope else 1.0
            return ValueTransform(
                mapped_slope, mapped_intercept or 0.0, to_signal=to_signal, unit=unit
            )
        if table := header.raw.get("Mapping.RealWorldValueLUTData"):
            first = header.binary("Mapping.RealWorldValueFirstValueMapped", index_layout) or 0
            return ValueTransform(
                table=_table(table, f"{order}f8"), first_mapped=int(first), unit=unit
            )
    table, descriptor = header.raw.get("Modality.LUTData"), header.raw.get("Modality.LUTDescriptor")
    if table and descriptor and len(descriptor) == 6:
        entries, first, _ = np.frombuffer(descriptor, order + index_layout).tolist()
        layout = "u1" if len(table) == entries else f"{order}u2"
        return ValueTransform(table=_table(table, layout), first_mapped=int(first))
    if slope == 0:
        raise InputError("The image's RescaleSlope is 0")
    if modality == "CT" and intercept is None:
        raise InputError("The CT image has no RescaleIntercept, so its values are not in HU")
    slope = slope or 1.0
    to_signal = 1 / abs(slope) / private_slope if private_slope else 1.0
    return ValueTransform(
        slope, intercept or 0.0, to_signal=to_signal, unit=header.text("RescaleType")
    )


def _table(data: bytes, layout: str) -> bytes:
    if len(data) % np.dtype(layout).itemsize:
        raise InputError("The image's look-up table is damaged")
    table = np.nan_to_num(np.frombuffer(data, layout).astype(float))
    return bytes(table.clip(-_LARGEST_FACTOR, _LARGEST_FACTOR).astype(np.float32))


def names_adc_unit(text: str) -> bool:
    """Whether `text` names a unit of area over time."""
    return bool(_AREA_RATE.search(text))


def stated_adc_unit(text: str) -> float | None:
    """The mm²/s in one unit of `text`, such as "10^-6 mm2/s" or "um2/ms"."""
    text = text.translate(_SUPERSCRIPTS)
    if not (rate := _AREA_RATE.search(text)):
        return None
    power = _POWER.search(text)
    unit = _MM2_PER.get(rate[1].lower(), 1e-6) * (1e3 if rate[2] else 1)
    return unit / 10.0 ** int(power[1]) if power else unit


def adc_unit_mm2_s(values: Values, unit: str, description: str) -> float:
    """What 1 stands for in an ADC map: as declared, if the values bear that out."""
    sample = values.reshape(-1)[:: values.size // 200_000 | 1]
    sample = np.sort(sample[sample > 0]).astype(float)
    if not len(sample):
        raise InputError("The ADC map is blank")
    # Weighting by value discounts near-zero background; the cap discounts saturated noise.
    weights = np.minimum(sample, sample[int(len(sample) * 0.9)]).cumsum()
    typical = sample[np.searchsorted(weights, weights[-1] / 2)]
    declared = stated_adc_unit(unit)
    if declared is None:
        declared = stated_adc_unit(description)
        # GE describes maps of whole numbers as "(mm2/s)": the dimension, without the power of ten.
        declared = None if declared == 1 else declared
    if declared is not None:
        if _CREDIBLE_MM2_S[0] <= typical * declared <= _CREDIBLE_MM2_S[1]:
            return declared
        raise InputError(
            f"The ADC map declares units of {declared:g} mm²/s, but its typical value of "
            f"{typical:.3g} is then no tissue's; set adc_unit_mm2_s in a kind override"
        )
    for candidate in _USUAL_ADC_UNITS:
        if _TISSUE_MM2_S[0] <= typical * candidate <= _TISSUE_MM2_S[1]:
            return candidate
    raise InputError(
        f"The ADC map declares no unit, and its typical value of {typical:.3g} fits none of the "
        "usual ones; set adc_unit_mm2_s in a kind override"
    )
