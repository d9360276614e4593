"""Numbers, times and names as people read them."""

from datetime import datetime

from pipelines.findings import Provenance

_UNITS = {
    "um2_s": "µm²/s",
    "mm2_s": "mm²/s",
    "percent": "%",
    "points": "percentage points",
    "mm2": "mm²",
    "mm": "mm",
    "ml": "mL",
    "hu": "HU",
    "days": "days",
    "s": "s",
}
_ACRONYMS = frozenset({"adc", "alt", "cno", "ct", "dwi", "hcc", "mr", "sd", "stir", "t1", "t2"})


def key_words(key: str) -> str:
    """Word a key of the findings, as "mean ADC (µm²/s)" for `mean_adc_um2_s`."""
    suffix = next((unit for unit in _UNITS if key.endswith(f"_{unit}")), "")
    words = key.removesuffix(f"_{suffix}").split("_")
    name = " ".join(word.upper() if word in _ACRONYMS else word for word in words)
    return f"{name} ({_UNITS[suffix]})" if suffix else name


def heading(words: str) -> str:
    """Begin words with a capital, and leave the rest as they are."""
    return words[:1].upper() + words[1:]


def duration(seconds: float) -> str:
    """Word a length of time in one unit, such as "3 min"."""
    seconds = max(seconds, 0)
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s".replace(".0", "") if seconds < 10 else f"{seconds:.0f} s"


def ago(at: float, now: float) -> str:
    """Word how long ago something was."""
    return "just now" if now - at < 10 else f"{duration(now - at)} ago"


def moment(at: float) -> str:
    """Write a time in the server's time zone."""
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


def size(count_bytes: float) -> str:
    """Word a count of bytes, such as "1.2 GB"."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count_bytes >= scale:
            return f"{count_bytes / scale:.1f} {unit}"
    return f"{count_bytes / 1e3:.0f} kB"


def number(value: float | None) -> str:
    """Write a number to four figures, or a dash if it is missing."""
    if value is None or value != value:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def probability(value: float) -> str:
    """Write a probability so that rounding never makes it a certainty."""
    return "over 0.99" if value > 0.99 else "under 0.001" if value < 0.001 else f"{value:.2g}"


def subjects(provenance: Provenance) -> str:
    """Whom a model is judged on."""
    return "phantoms" if provenance is Provenance.PHANTOM else "patients"


def person(dicom_name: str) -> str:
    """Write a DICOM name in each of its scripts, as in "Yamada, Tarou = 山田, 太郎"."""
    scripts = (script.partition("^") for script in dicom_name.split("="))
    names = (f"{family}, {' '.join(rest.replace('^', ' ').split())}" for family, _, rest in scripts)
    return " = ".join(filter(None, (name.strip(", ") for name in names))) or "(no name)"
