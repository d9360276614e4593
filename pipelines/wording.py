"""Counts and sentences for people to read."""


def counted(count: int, one: str, many: str = "") -> str:
    """A count with its noun in the right number: "1 lesion", "2 lesions"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def millilitres(volume_ml: float) -> str:
    """A volume in whole millilitres, or to two figures under ten."""
    return f"{volume_ml:.0f} mL" if volume_ml >= 10 else f"{volume_ml:.2g} mL"


def sentence(text: str) -> str:
    """The text with a closing full stop, which an error's message may lack."""
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."
