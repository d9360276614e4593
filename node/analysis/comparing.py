"""Whether an earlier study may stand as a prior. A doubt about the patient is a no."""

from collections.abc import Iterable
from typing import Any

from pipelines.contract import NoPrior, Request
from pipelines.errors import InputError
from pipelines.imaging.study import Patient, Study
from pipelines.losses import with_causes
from pipelines.registry import AnyPipeline

# What anonymisers and emergency desks give to many people at once.
_SHARED_IDS = frozenset({"", "0", "anon", "anonymous", "anonymized", "anonymised", "unknown"})


def why_no_search(study: Study) -> str | None:
    """Why no prior can be looked for; None if one can."""
    if study.patient.id.casefold() in _SHARED_IDS:
        return "The study has no Patient ID of its own, so no earlier study can be matched to it."
    if study.started is None:
        return "The study has no date, so no study can be known to be earlier."
    return None


def patient_conflict(one: Patient, other: Patient) -> str | None:
    """A difference in what both records state."""
    for what, first, second in (
        ("Patient ID", one.id, other.id),
        ("issuer of the Patient ID", one.issuer, other.issuer),
        ("birth date", one.birth_date, other.birth_date),
        ("sex", one.sex, other.sex),
    ):
        if first and second and first != second:
            return f"the {what} differs"
    return None


def why_not_same_patient(one: Patient, other: Patient) -> str | None:
    """Why two records cannot be taken for one patient's; None if they can."""
    if conflict := patient_conflict(one, other):
        return conflict
    if one.id != other.id:
        return "it has no Patient ID"
    if one.issuer != other.issuer:
        return "only one of the two says who issued the Patient ID (see `patient_domain`)"
    if not (one.birth_date and other.birth_date) and _letters(one.name) != _letters(other.name):
        return "the name differs, and there is no birth date to check"
    return None


def why_not_prior(pipeline: AnyPipeline, request: Request[Any], earlier: Study) -> str | None:
    """Why `earlier` cannot be the prior of the request's study; None if it can."""
    study = request.study
    if not (earlier.started and study.started and earlier.started < study.started):
        return "it is not earlier"
    if earlier.is_phantom != study.is_phantom:
        return "only one of the two is a phantom"
    try:
        if reason := earlier.conflict or why_not_same_patient(study.patient, earlier.patient):
            return reason
        reason = pipeline.why_not_comparable(request, earlier)
        return reason and with_causes(reason, earlier)
    except InputError as error:
        return str(error)


def none_comparable(passed_over: Iterable[str]) -> NoPrior:
    """The end of a search, with why each earlier study was passed over."""
    reasons = "; ".join(reason.rstrip(".") for reason in passed_over)
    if not reasons:
        return NoPrior("No earlier study of this patient was found.")
    return NoPrior(f"No earlier study is comparable ({reasons}).")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
