"""Turns a header's bytes into values. An absent or malformed attribute reads as None or empty."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.valuerep import TEXT_VR_DELIMS

_LONGEST_TEXT = 1024
_TIME = re.compile(rb"\s*(\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d*)?))?)?")
_DATE = re.compile(rb"\s*([12]\d{3})[-./]?(\d\d)[-./]?(\d\d)")


RawValues = tuple[bytes | None, ...]


class AttributeKey:
    """A set of attributes whose bytes are a cache key, so that what files share is parsed once."""

    def __init__(self, names: str) -> None:
        self.names = names.split()

    def values(self, raw: Mapping[str, bytes]) -> RawValues:
        return tuple(map(raw.get, self.names))

    def attributes(self, values: RawValues, order: str = "<") -> Attributes:
        pairs = zip(self.names, values, strict=True)
        return Attributes({name: value for name, value in pairs if value}, order)


class Attributes:
    """One header's values by name."""

    __slots__ = ("order", "raw")

    def __init__(self, raw: Mapping[str, bytes], order: str = "<") -> None:
        self.raw, self.order = raw, order

    def code(self, name: str) -> str:
        """A UID or code string, which no character set affects."""
        return self.raw.get(name, b"")[:_LONGEST_TEXT].strip(b" \0").decode("latin-1")

    def codes(self, name: str) -> tuple[str, ...]:
        return tuple(filter(None, (part.strip() for part in self.code(name).upper().split("\\"))))

    def text(self, name: str) -> str:
        value = self.raw.get(name, b"")[:_LONGEST_TEXT].rstrip(b" \0")
        if value.isascii() and b"\x1b" not in value:
            return value.decode().strip()
        terms = tuple(term.strip() for term in self.code("SpecificCharacterSet").split("\\"))
        return _decoded(value, terms)

    def numbers(self, name: str) -> tuple[float, ...]:
        """Decimal or integer strings."""
        value = self.raw.get(name)
        if value is None:
            return ()
        try:
            # A few workstations write their locale's decimal comma.
            numbers = tuple(map(float, value.rstrip(b"\0\\ ").replace(b",", b".").split(b"\\")))
        except ValueError:
            return ()
        return numbers if math.isfinite(sum(numbers)) else ()

    def number(self, name: str) -> float | None:
        numbers = self.numbers(name)
        return numbers[0] if numbers else None

    def binary(self, name: str, layout: str) -> float | None:
        """The first value of a binary attribute; `layout` is a `struct` format character."""
        value, size = self.raw.get(name), struct.calcsize(layout)
        if value is None or len(value) % size:
            return None
        number: float = struct.unpack_from(self.order + layout, value)[0]
        return number if math.isfinite(number) else None

    def day(self, name: str) -> date | None:
        return _day(self.raw.get(name, b""))

    def moment(self, name: str, day: date | None) -> datetime | None:
        """A time of day on `day`."""
        return _moment(self.raw.get(name, b""), day)

    def date_time(self, name: str) -> datetime | None:
        """Local time as written; any offset from UTC is dropped, as other times have none."""
        value = self.raw.get(name)
        return None if value is None else _moment(value[8:], _day(value[:8]))


@lru_cache(maxsize=64)
def _day(value: bytes) -> date | None:
    match = _DATE.match(value)
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


@lru_cache(maxsize=256)
def _moment(value: bytes, day: date | None) -> datetime | None:
    match = _TIME.match(value)
    if not match or day is None:
        return None
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    if hours > 23 or minutes > 59 or seconds >= 61:
        return None
    return datetime.combine(day, time()) + timedelta(seconds=(hours * 60 + minutes) * 60 + seconds)


@lru_cache(maxsize=256)
def _decoded(value: bytes, terms: tuple[str, ...]) -> str:
    try:
        return decode_bytes(value, convert_encodings(list(terms)), TEXT_VR_DELIMS).strip()
    except (LookupError, ValueError):
        return value.decode("latin-1")
