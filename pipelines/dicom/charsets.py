"""Our text in the source study's character set (PS3.5 6.1)."""

import re

from pydicom.charset import convert_encodings, custom_encoders, default_encoding, encode_string

TEXT_VRS = frozenset({"SH", "LO", "ST", "LT", "UT", "UC"})
_MAX_LENGTH = {"SH": 16, "LO": 64, "ST": 1024, "LT": 10240}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")

# Typography is not worth a change of character set.
_PLAIN = str.maketrans(
    dict(zip("×–—−‑‘’“”·•²³µ\u00a0\u2009\u202f", "x----''\"\"--23u   ", strict=True))  # noqa: RUF001
    | {"≥": ">=", "≤": "<=", "±": "+/-", "≈": "~", "…": "...", "→": "->", "°": " deg"}
    | {"⁻": "^-", "⁶": "6"}
)


def valid_text(text: str, vr: str = "LO") -> str:
    """Make any text one valid value of `vr`, shortened to its limit in characters."""
    text = _CONTROLS.sub(" ", text if text.isascii() else text.translate(_PLAIN))
    if vr in ("SH", "LO", "UC"):
        text = text.replace("\\", "/")  # a backslash would start a second value
    limit = _MAX_LENGTH.get(vr, len(text))
    return text if len(text) <= limit else text[: limit - 3] + "..."


class CharacterSet:
    """A Specific Character Set, given by its terms. None is plain ASCII."""

    def __init__(self, terms: str | list[str] | None) -> None:
        self.terms = terms
        self.encodings = convert_encodings(terms)

    def holds(self, text: str) -> bool:
        # pydicom would write "?" for what it cannot encode, and Latin-1 where only ASCII is valid.
        return all(each.isascii() or self._holds(each) for each in set(valid_text(text, "UT")))

    def fit(self, text: str, vr: str) -> str:
        """`valid_text`, shortened to the limit in bytes, as validators and archives count."""
        text = shown = valid_text(text, vr)
        while vr in _MAX_LENGTH and len(self.encode(shown)) > _MAX_LENGTH[vr]:
            text = text[:-1]
            shown = text + "..."
        return shown

    def encode(self, text: str) -> bytes:
        return text.encode() if text.isascii() else encode_string(text, self.encodings)

    def _holds(self, character: str) -> bool:
        for encoding in self.encodings:
            try:
                if encoding in custom_encoders:
                    custom_encoders[encoding](character)
                else:
                    character.encode(encoding)
            except UnicodeError:
                continue
            return encoding != default_encoding
        return False


UTF_8 = CharacterSet("ISO_IR 192")
