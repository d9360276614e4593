"""What the attenuation of a non-enhanced liver says of its fat, by published thresholds.

Starekova et al. (Radiology 2021;301:250) equate 57, 40 and 23 HU at 120 kV with fat fractions of 5,
15 and 25%. Boyce et al. (AJR 2010;194:623) take 40 HU or less for moderate to severe steatosis.
"""

_KVP = 120
_MILD_HU, _MODERATE_HU, _SEVERE_HU = 57, 40, 23
_STAREKOVA = "Starekova et al., Radiology 2021;301:250"
_BOYCE = "Boyce et al., AJR 2010;194:623"


def why_not_graded(kvp: float | None, *, is_even: bool) -> str | None:
    """Why the thresholds do not apply to a non-enhanced liver, as a sentence."""
    if kvp != _KVP:
        own = "is not stated" if kvp is None else f"is {kvp:g} kV"
        return f"Steatosis is not graded: the thresholds are for {_KVP} kV, and this scan's {own}."
    if not is_even:
        return "Steatosis is not graded: the liver's attenuation is too uneven for one value."
    return None


def steatosis_grade(liver_hu: float) -> str | None:
    """`moderate` or `severe`. CT cannot tell mild steatosis from none in one patient."""
    if round(liver_hu) > _MODERATE_HU:
        return None
    return "severe" if round(liver_hu) < _SEVERE_HU else "moderate"


def steatosis_note(liver_hu: float) -> str:
    """The range that the attenuation lies in, with its threshold and source."""
    measured = f"Without contrast at {_KVP} kV the liver measures {round(liver_hu)} HU"
    if steatosis_grade(liver_hu) == "severe":
        return f"{measured}: the range of severe steatosis (under {_SEVERE_HU} HU; {_STAREKOVA})."
    if steatosis_grade(liver_hu):
        return (
            f"{measured}: the range of moderate steatosis ({_SEVERE_HU} to {_MODERATE_HU} HU; "
            f"{_STAREKOVA}; {_BOYCE})."
        )
    if round(liver_hu) < _MILD_HU:
        return (
            f"{measured}: above the threshold for moderate steatosis ({_MODERATE_HU} HU; {_BOYCE}) "
            f"and under that for mild ({_MILD_HU} HU; {_STAREKOVA}), as many normal livers are."
        )
    return (
        f"{measured}, which does not suggest steatosis ({_MILD_HU} HU or more; {_STAREKOVA}). "
        "Iron can mask fat."
    )
