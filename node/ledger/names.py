"""Spells a name so that the ways in which people type it agree."""

import re
import unicodedata

_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "œ": "oe", "þ": "th"}
    | {"\N{LATIN SMALL LETTER DOTLESS I}": "i"}
)
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_LEFT_OUT = re.compile(r"[\s.'`\-\u00b4\u02b9-\u02bf\u2010-\u2015\u2018\u2019\u2032\u0300-\u036f]")
"""Spaces, stops, apostrophes, hyphens and accents."""


def spellings(text: str) -> list[str]:
    """Give text in lower case without accents or punctuation, and with "ue" for "ü" and so on."""
    lower = unicodedata.normalize("NFC", text).casefold()
    forms = (lower, lower.translate(_SPELT_OUT))
    split = (unicodedata.normalize("NFKD", form).translate(_PLAIN) for form in forms)
    return list(dict.fromkeys(_LEFT_OUT.sub("", form) for form in split))


def search_name(name: str) -> str:
    """Give what a search looks in, for a patient's name."""
    return " ".join(spellings(name))
