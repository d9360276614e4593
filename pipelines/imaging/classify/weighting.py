"""T1, T2, PD, STIR or FLAIR: by the timings, and where those allow several, by words."""

import re

from pipelines.imaging.classify.acquisition import AcquisitionAttributes
from pipelines.imaging.classify.words import words
from pipelines.imaging.study import Kind

FAT_OPTIONS = frozenset(["FS", "SFS", "WE", "SPIR", "SPAIR", "FATSAT"])
"""GE's FSA_GEMS and its five kin name the readout direction, and SAT_GEMS a spatial band."""
_BALANCED = re.compile(r"tfi|trufi|fiesta|ciss|\bb ?[ft]fe|ssfp|\*ci3d|\*de3d|dess\b")
_DESCRIBED = (
    (Kind.T1, words("t1 ?w? ?(flair|tirm|ir)")),
    (Kind.FLAIR, words("flair|dark ?fluid|da fl")),
    (Kind.STIR, words("[a-z]?stir|tirm|fse ?ir")),
    (Kind.T1, re.compile(r"(?<![a-z])[se]?t1(?!\d| ?rho)|(?:se|ax|cor|sag|tra)t1(?!\d)")),
    (Kind.T2, re.compile(r"(?<![a-z])[se]?t2(?![\d*]| ?star)|(?:se|ax|cor|sag|tra)t2(?![\d*])")),
    (Kind.PD, words("pdw?|pdfs|dp|proton")),
    (Kind.T1, words("vibe|lava|e?thrive|f?spgr|mp ?rage|bravo|vibrant|fl[23]d")),
    (Kind.T2, words("haste|ssfse")),
)
_STATED = {
    "T1": Kind.T1,
    "T2": Kind.T2,
    "PROTON_DENSITY": Kind.PD,
    "STIR": Kind.STIR,
    "FLUID_ATTENUATED": Kind.FLAIR,
}


def find_weighting(attributes: AcquisitionAttributes, text: str) -> tuple[Kind, str]:
    """Decides an MR image's weighting, and gives the reason."""
    described = next((kind for kind, pattern in _DESCRIBED if pattern.search(text)), None)
    stated = _STATED.get(attributes.stated_weighting)
    scan = attributes.acquisition
    timings = {"TR": scan.repetition_time_ms, "TE": scan.echo_time_ms, "TI": scan.inversion_time_ms}
    physics = ", ".join(f"{name} {value:.4g} ms" for name, value in timings.items() if value)
    possible = _possible_weightings(attributes, text)
    if possible:
        return next(
            (kind for kind in (stated, described) if kind in possible), possible[0]
        ), physics
    if stated and described not in (Kind.STIR, Kind.FLAIR):
        return stated, f"Acquisition Contrast says {attributes.stated_weighting}"
    if described:
        return described, f"the description says {described.upper()}"
    return Kind.OTHER, "neither timings nor description tell its weighting"


def _possible_weightings(attributes: AcquisitionAttributes, text: str) -> tuple[Kind, ...]:
    """What the timings allow, likeliest first. Where they allow several, words may choose."""
    scan, technique = attributes.acquisition, attributes.technique
    tr, te, ti = scan.repetition_time_ms, scan.echo_time_ms, scan.inversion_time_ms
    name = attributes.sequence_name.lower()
    is_gradient = "SE" not in technique and (
        "GR" in technique or bool(tr and tr < 100) or (scan.flip_angle_deg or 90) < 50
    )
    if is_gradient and "EP" not in technique:
        if "TRSS" in technique or _BALANCED.search(f"{name} {text}"):
            return (Kind.OTHER,)
        if te is None:
            return ()
        if te > 12:
            return (Kind.OTHER,)  # T2*
        return (Kind.T1, Kind.OTHER) if te < 8 else (Kind.T1, Kind.PD)
    if ti and (tr or 2000) > 1000 and ti > 60:
        if ti <= (300 if (scan.field_strength_t or 3) > 2 else 220):
            # SPAIR has as short an inversion time, but inverts fat alone.
            spectral = attributes.options & FAT_OPTIONS and "IR" not in technique
            if not (spectral or re.search("spair|spir|aspir", text)):
                return (Kind.STIR,)
        elif "EP" not in technique:
            return (Kind.FLAIR,) if ti >= 1400 and (te or 100) >= 60 else (Kind.T1, Kind.OTHER)
    if "EP" in technique and tr and te:
        return (Kind.OTHER,)
    if tr is None or te is None:
        return ()
    likely: tuple[Kind, ...]
    if te >= 60:
        likely = (Kind.T2,)
    elif tr < 1000:
        likely = (Kind.T1,) if te <= 30 else (Kind.OTHER, Kind.T1, Kind.T2, Kind.PD)
    elif tr < 1500:
        likely = (Kind.T1, Kind.PD) if te <= 20 else (Kind.PD, Kind.T1, Kind.T2)
    else:
        likely = (Kind.PD,) if te < 40 else (Kind.PD, Kind.T2) if te < 50 else (Kind.T2, Kind.PD)
    # With the inversion time stripped or private, only words can tell an inversion recovery.
    return (*likely, Kind.STIR, Kind.FLAIR) if ti is None and tr >= 1000 else likely
