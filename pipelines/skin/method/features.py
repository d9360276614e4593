"""What the table models see of a lesion.

Left out on purpose: the hospital; the lighting, which nearly names the hospital; and absolute skin
colour, which says more about the camera and the patient than about the lesion.
"""

from dataclasses import replace

import numpy as np

from pipelines.arrays import Floats
from pipelines.skin.lesions import Lesions
from pipelines.skin.vocabulary import MEASURE_NAMES, SITES, SMALLEST_MM

Columns = dict[str, Floats]

_SIZE_POWERS = {"majorAxisMM": 1, "minorAxisMM": 1, "perimeterMM": 1, "areaMM2": 2}
_AS_GIVEN = "H Hext deltaA deltaB deltaL eccentricity nevi_confidence norm_border symm_2axis"
_AS_LOGARITHMS = (*_SIZE_POWERS, "area_perim_ratio", "deltaLB", "deltaLBnorm", "stdL", "stdLExt")
_OFTEN_ZERO = ("color_std_mean", "norm_color", "radial_color_std_max")
_TINY = 0.01


def at_least_smallest(lesions: Lesions) -> Lesions:
    """Tiny lesions enlarged to the smallest size trained on, so that being tiny earns nothing."""
    scale = SMALLEST_MM / np.clip(lesions.diameter_mm, _TINY, SMALLEST_MM)
    measures = lesions.measures.copy()
    for name, power in _SIZE_POWERS.items():
        measures[:, MEASURE_NAMES.index(name)] *= scale**power
    return replace(lesions, measures=measures)


def appearance(lesions: Lesions) -> Columns:
    """The scanner's measurements, and colour contrasts that exposure does not change."""
    of = at_least_smallest(lesions).measure
    # CIELAB's L* + 16, a* and b* all scale alike with the light's strength.
    inside, outside = of("L") + 16, of("Lext") + 16
    distance = np.sqrt(of("deltaL") ** 2 + of("deltaA") ** 2 + of("deltaB") ** 2) + _TINY
    naevus = np.clip(of("nevi_confidence") / 100, 1e-7, 1 - 1e-7)
    return {
        **{name: of(name) for name in _AS_GIVEN.split()},
        **{f"log_{name}": _log(of(name)) for name in _AS_LOGARITHMS},
        **{f"log_{name}": np.log1p(of(name)) for name in _OFTEN_ZERO},
        "naevus_logit": np.log(naevus / (1 - naevus)),
        "hue_contrast": of("H") - of("Hext"),
        "chroma_contrast": of("C") - of("Cext"),
        "log_colour_distance": np.log(distance),
        "darkening": _ratio(of("deltaL"), of("Lext")),
        "red_share": of("deltaA") / distance,
        "yellow_share": of("deltaB") / distance,
        "saturation": of("C") / inside,
        "saturation_outside": of("Cext") / outside,
        "saturation_contrast": of("C") / inside - of("Cext") / outside,
        "reddening": of("A") / inside - of("Aext") / outside,
        "yellowing": of("B") / inside - of("Bext") / outside,
        "log_contrast_to_noise": _log(_ratio(of("deltaLB"), of("stdLExt"))),
        "log_relative_spread": _log(of("stdL") / distance),
        "log_mottling_outside": _log(_ratio(of("stdLExt"), of("Lext"))),
        "relative_irregularity": of("color_std_mean") / distance,
        "colour_uniformity": of("color_std_mean") / (of("radial_color_std_max") + 0.1),
        "fill": _ratio(of("areaMM2"), of("majorAxisMM") * of("minorAxisMM")),
        "colour_per_mm": _ratio(of("norm_color"), of("majorAxisMM")),
    }


def demographics(lesions: Lesions, *, with_size: bool) -> Columns:
    """Computes the features of age, sex and body site."""
    sites = [place.site for place in lesions.places]
    columns = {"age_years": lesions.age_years, "is_male": lesions.is_male}
    columns |= {name: np.array([s == code for s in sites], float) for name, code in SITES.items()}
    if with_size:
        size_mm = np.maximum(lesions.diameter_mm, SMALLEST_MM)
        columns["log_size_by_age"] = _log(size_mm * lesions.age_years)
    return columns


def known_medians(values: Floats) -> Floats:
    """Each column's median without its NaNs; NaN if it has nothing else."""
    known = (column[~np.isnan(column)] for column in values.T)
    return np.array([np.median(column) if len(column) else np.nan for column in known])


def _log(values: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(values, 1e-3)))


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(above / np.maximum(below, _TINY))
