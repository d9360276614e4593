"""A capture's findings: its lesions in the order for review, and a contact sheet of the first."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipelines.arrays import Pixels
from pipelines.codes import LONG_AXIS, MILLIMETRE, NO_UNITS, Code, private_code
from pipelines.errors import InputError
from pipelines.findings import (
    Evaluation,
    Findings,
    KeyImage,
    Measurement,
    PicturePanel,
    Probability,
    Region,
)
from pipelines.imaging import read_rgb
from pipelines.learning import Bundle
from pipelines.skin.analysis import Scored, score_lesions
from pipelines.skin.capture import Capture, CapturedLesion
from pipelines.skin.model import model_of
from pipelines.skin.tiles import check_shape, prepared
from pipelines.skin.vocabulary import SKIN_LESION, SMALLEST_MM, TOP

_RANK = private_code("skin-rank", "Rank for review in this capture")
_SCORE = private_code("skin-score", "Triage score (a rank, not a probability)")
_UGLY_DUCKLING = private_code("ugly-duckling", "Ugly-duckling rank in this capture")
_TRIAGE = private_code("skin-triage", "Sensitivity flag")
_CANCER = Code("86049000", "SCT", "Malignant neoplasm")

_OVER_80 = private_code("skin-over-80", "Over 80% threshold")
_OVER_90 = private_code("skin-over-90", "Over 90% threshold")
_NOT_FLAGGED = private_code("skin-under", "Not flagged, not cleared")
_NOT_SCORED = private_code("skin-unscored", "Not scored: examine it")
_FLAGS = {0.8: _OVER_80, 0.9: _OVER_90}
_COLOURS = {_OVER_80: (255, 84, 84), _OVER_90: (255, 176, 0)}
_GREY = (150, 150, 150)

NOT_CLEARED = (
    "A low rank does not clear a lesion. By design 1 cancer in 5 falls under the 80% threshold and "
    "1 in 10 under the 90% threshold, and lesions that the scanner missed are not ranked at all."
)
SKIN_TONE = "Performance by skin tone is unknown."


@dataclass(frozen=True)
class _Ranked:
    region: Region
    entry: CapturedLesion
    flag: Code
    has_picture: bool


def findings_of(capture: Capture, bundle: Bundle) -> Findings:
    """Score a capture's lesions, and report them in the order for review."""
    entries, model = capture.entries, model_of(bundle)
    tiled = [row for row, entry in enumerate(entries) if entry.tile]
    scored = score_lesions(model, capture.lesions, tiled, lambda row: read_tile_of(entries[row]))
    scores = scored.triage.scores
    if np.isnan(scores).all():
        reasons = Counter(_why_unscored(entry, scored, row) for row, entry in enumerate(entries))
        raise InputError(f"No lesion could be scored. {reasons.most_common(1)[0][0]}")

    # NaN sorts last.
    order = np.lexsort((capture.lesions.ids, -scores)).tolist()
    ranked = [_ranked(entries[row], scored, row, rank) for rank, row in enumerate(order, 1)]
    top = [one for one in ranked[:TOP] if one.flag != _NOT_SCORED]
    counts = Counter(one.flag for one in ranked)
    panels = tuple(_panel(one, rank) for rank, one in enumerate(top, 1) if one.has_picture)
    frames = " A red frame is over the 80% threshold, and an amber one over the 90%." * bool(panels)
    sheet = KeyImage(
        panels=panels,
        columns=5,
        subtitle=f"The first {len(top)} of {len(ranked)}.{frames}",
        regions=tuple(one.region for one in top),
    )
    return Findings(
        summary=_summary(counts),
        conclusion="flagged" if counts[_OVER_80] + counts[_OVER_90] else None,
        model=bundle.evidence(),
        regions=tuple(one.region for one in ranked),
        notes=tuple(
            _notes(capture, scored, [one.entry for one in ranked if one.flag == _NOT_SCORED])
        ),
        key_images=(sheet,),
        details={"variants": dict(Counter(one.words for one in scored.triage.inputs if one))},
    )


def read_tile_of(entry: CapturedLesion) -> Pixels:
    """Read a captured lesion's tile as the network takes it."""
    if not (entry.tile and entry.tile.pixels):
        raise InputError("it has no pixels")
    check_shape(entry.tile.pixels.format.rows, entry.tile.pixels.format.columns)
    return prepared(read_rgb(entry.tile))


def _ranked(entry: CapturedLesion, scored: Scored, row: int, rank: int) -> _Ranked:
    triage = scored.triage
    is_scored = bool(triage.inputs[row])
    flag = _FLAGS.get(triage.flagged_at[row], _NOT_FLAGGED) if is_scored else _NOT_SCORED
    numbers = (
        ("rank", "Rank", rank if is_scored else math.nan, _RANK, NO_UNITS),
        ("score", "Score", triage.scores[row], _SCORE, NO_UNITS),
        ("ugly_duckling_rank", "Ugly duckling", scored.ugly_duckling_ranks[row],
         _UGLY_DUCKLING, NO_UNITS),
        ("longest_diameter_mm", "Diameter", entry.measures[0], LONG_AXIS, MILLIMETRE),
    )  # fmt: skip
    probability = triage.probabilities[row]
    has_picture = entry.tile is not None and row not in scored.tile_problems
    region = Region(
        label=entry.label,
        description=f"{entry.label}, {entry.place.location}" if entry.place.location else "",
        tracking_uid=entry.tracking_uid,
        finding=SKIN_LESION,
        site=entry.place.site,
        side=entry.place.side,
        colour=_COLOURS.get(flag, _GREY),
        image=entry.tile,
        flagged=is_scored and rank <= TOP,
        measurements=tuple(Measurement(*number) for number in numbers if not math.isnan(number[2])),
        probabilities=(
            () if math.isnan(probability) else (Probability("malignant", _CANCER, probability),)
        ),
        evaluations=(Evaluation("triage", _TRIAGE, flag),),
        notes=tuple(
            _problems(entry, scored, row) if is_scored else [_why_unscored(entry, scored, row)]
        ),
        details={"site": str(entry.place), "scored_from": triage.inputs[row].words},
    )
    return _Ranked(region, entry, flag, has_picture)


def _problems(entry: CapturedLesion, scored: Scored, row: int) -> Iterator[str]:
    if entry.problem:
        yield entry.problem
    if problem := scored.tile_problems.get(row):
        yield f"Its tile is not used: {problem[0].lower()}{problem[1:]}."
    if scored.triage.is_far[row]:
        yield "Its measurements are not used: they are unlike any that the model was trained on."


def _why_unscored(entry: CapturedLesion, scored: Scored, row: int) -> str:
    problems = " ".join(_problems(entry, scored, row))
    if problems or not entry.tile:
        return problems or "It has no tile, and too few measurements for the model."
    return "It has only a tile, and the model was trained without tiles."


def _panel(one: _Ranked, rank: int) -> PicturePanel:
    assert one.entry.tile
    caption = f"{rank}. {one.entry.place}"
    return PicturePanel(read_rgb(one.entry.tile), caption, _COLOURS.get(one.flag))


def _summary(counts: Counter[Code]) -> str:
    ranked = counts.total() - counts[_NOT_SCORED]
    unscored = f" {counts[_NOT_SCORED]} could not be scored." if counts[_NOT_SCORED] else ""
    return (
        f"{ranked} {'lesion' if ranked == 1 else 'lesions'} ranked for review: "
        f"{counts[_OVER_80]} over the 80% sensitivity threshold, and {counts[_OVER_90]} more over "
        f"the 90% threshold.{unscored} No lesion is cleared."
    )


def _notes(capture: Capture, scored: Scored, unscored: list[CapturedLesion]) -> Iterator[str]:
    yield NOT_CLEARED
    if np.isnan(scored.triage.probabilities).all():
        yield (
            "A score is not a probability: it is the share of benign training lesions that scored "
            "lower."
        )
    else:
        yield "A probability holds only where cancer is as common as in the training captures."
    yield SKIN_TONE
    if not np.isnan(scored.ugly_duckling_ranks).all():
        yield "Ugly-duckling rank 1 is the lesion least like the patient's others."
    if unscored:
        names = "; ".join(f"{entry.label}, {entry.place}" for entry in unscored[:5])
        more = f" and {len(unscored) - 5} more" if len(unscored) > 5 else ""
        yield f"Not scored, so examine them: {names}{more}."
    if small := int((capture.lesions.diameter_mm < SMALLEST_MM).sum()):
        yield f"Performance is unknown for the {small} measured as under {SMALLEST_MM} mm."
    if capture.other_photographs:
        yield f"Photographs left out as not total-body tiles: {capture.other_photographs}."
