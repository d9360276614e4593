"""The skin model: a variant for each mix of inputs, and the choice of one for a lesion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from pipelines.arrays import Flags, Floats, Indices
from pipelines.errors import InputError
from pipelines.learning import Bundle, Card, load_bundle
from pipelines.skin.lesions import Lesions
from pipelines.skin.method import context, features
from pipelines.skin.method.features import Columns
from pipelines.skin.method.network import TileScorer
from pipelines.skin.method.ranker import SENSITIVITIES, Arrays, Lookup, Ranker, ScoreScale
from pipelines.skin.method.sizes import SizeRule
from pipelines.skin.tiles import SIDE_PX
from pipelines.skin.vocabulary import ADULT_YEARS, SMALLEST_MM, TILE_MM

SHIPPED = Path(__file__).with_name("models") / "slice-3d.bundle"
NETWORK_FILE = "network.onnx"
PREPROCESSING = {"tile_px": SIDE_PX, "tile_mm": TILE_MM, "smallest_mm": SMALLEST_MM, "features": 1}

_FAR_DEVIATIONS = 8
_FAR_FEATURES = 8


class InputMix(Flag):
    """A set of the paper's four kinds of input. A variant with a higher value is preferred."""

    DEMOGRAPHICS = auto()
    CONTEXT = auto()
    TILES = auto()
    MEASUREMENTS = auto()

    @property
    def words(self) -> str:
        return "+".join(str(one.name).lower() for one in reversed(list(self)))

    @property
    def table_part(self) -> InputMix:
        """What the table model sees. Without measurements, only the tile's logit has a context."""
        part = self & ~InputMix.TILES
        return part if InputMix.MEASUREMENTS in part else part & ~InputMix.CONTEXT

    @property
    def is_joined(self) -> bool:
        return InputMix.TILES in self and self != InputMix.TILES


VARIANTS = tuple(map(InputMix, range(15, InputMix.TILES.value - 1, -1)))
"""Every mix that sees the lesion itself, the most preferred first."""


def table_columns(lesions: Lesions, inputs: InputMix) -> Columns:
    """The features that the table model takes for a mix of inputs."""
    measured, columns = InputMix.MEASUREMENTS in inputs, Columns()
    if measured:
        columns |= features.appearance(lesions)
    if InputMix.DEMOGRAPHICS in inputs:
        columns |= features.demographics(lesions, with_size=measured)
    if InputMix.CONTEXT in inputs:
        columns |= context.context_columns(lesions)
    return columns


def join_columns(lesions: Lesions, inputs: InputMix, tile_logits: Floats, table: Floats) -> Columns:
    """The features from which the tile's and the table's logits are joined."""
    columns = {"tile": tile_logits}
    if inputs.table_part:
        columns["table"] = table
    if InputMix.CONTEXT in inputs:
        tiled = ~np.isnan(tile_logits)
        columns["patient_tile"] = context.within_patient(lesions, tile_logits, tiled)
    return columns


def rows_with(inputs: InputMix, lesions: Lesions, tiled: Flags) -> Flags:
    """The lesions that have all of `inputs`."""
    rows = np.ones(len(lesions), dtype=bool)
    for kind, has in ((InputMix.TILES, tiled), (InputMix.MEASUREMENTS, lesions.is_measured)):
        if kind in inputs:
            rows &= context.has_context(lesions, has) & has if InputMix.CONTEXT in inputs else has
    if InputMix.DEMOGRAPHICS in inputs:
        rows &= ~np.isnan(lesions.age_years)
    return rows


@dataclass(frozen=True, kw_only=True, eq=False)
class Triage:
    """The model's answer for each lesion; NaN where no variant fits it."""

    scores: Floats
    inputs: list[InputMix]
    """The variant used; empty where none fits."""
    flagged_at: Floats
    """The lowest of `SENSITIVITIES` whose threshold it reaches; NaN under both."""
    probabilities: Floats
    """NaN unless the model was calibrated on whole captures."""
    is_far: Flags
    """Whether its measurements were set aside as unlike any in training."""
    is_too_young: Flags
    """Whether it is a child's, and the model knows only adults."""
    chance_if_benign: Floats
    """The share of benign lesions that its variant puts over the first threshold."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """The tile network, and the rankers and scales of every variant."""

    scales: Mapping[InputMix, ScoreScale]
    """One for each variant that it has."""
    tables: Mapping[InputMix, Ranker]
    joins: Mapping[InputMix, Ranker]
    network: TileScorer | None
    sizes: Mapping[InputMix, SizeRule]
    """A variant without one has one first threshold for every size."""
    knows_children: bool

    def sized_variant(self, inputs: InputMix) -> InputMix | None:
        """The variant whose size rule applies: this one, or failing that its table model."""
        return next((one for one in (inputs, inputs.table_part) if one in self.sizes), None)

    def triage(self, lesions: Lesions, tile_logits: Floats) -> Triage:
        """`tile_logits` is NaN for a lesion without a tile."""
        is_far = self._is_far(lesions)
        lesions = lesions.without_measures(is_far)
        scores, flagged_at, probabilities, chances = np.full((4, len(lesions)), np.nan)
        is_too_young = (lesions.age_years < ADULT_YEARS) & (not self.knows_children)
        chosen = np.zeros(len(lesions), dtype=int)
        for inputs in filter(self.scales.__contains__, VARIANTS):
            rows = rows_with(inputs, lesions, ~np.isnan(tile_logits)) & np.isnan(scores)
            rows &= ~is_too_young
            if not rows.any():
                continue
            scale, logits = self.scales[inputs], self._logits(inputs, lesions, tile_logits, rows)
            scores[rows] = scale.scores(logits)
            chosen[rows] = inputs.value
            reached = [logits >= threshold for threshold in scale.threshold_logits]
            chances[rows] = 1 - scale.scores(scale.threshold_logits)[0]
            if sized := self.sized_variant(inputs):
                reached[0] |= self.sizes[sized].flags(scale, logits, lesions.diameter_mm[rows])
                chances[rows] += self.sizes[sized].added_share
            flagged_at[rows] = np.select(reached, SENSITIVITIES, np.nan)
            if len(scale.calibration):
                probabilities[rows] = expit(scale.calibration[0] * logits + scale.calibration[1])
        return Triage(
            # The last digits depend on how BLAS splits a batch.
            scores=scores.round(9),
            inputs=list(map(InputMix, chosen.tolist())),
            flagged_at=flagged_at,
            probabilities=probabilities.round(9),
            is_far=is_far,
            is_too_young=is_too_young,
            chance_if_benign=chances,
        )

    def _logits(self, inputs: InputMix, lesions: Lesions, tiles: Floats, rows: Flags) -> Floats:
        logits = tiles.copy()
        if part := inputs.table_part:
            logits[rows] = self.tables[part].logits(taken(table_columns(lesions, part), rows))
        if inputs.is_joined:
            columns = join_columns(lesions, inputs, tiles, logits)
            return self.joins[inputs].logits(taken(columns, rows))
        return logits[rows]

    def _is_far(self, lesions: Lesions) -> Flags:
        if (table := self.tables.get(InputMix.MEASUREMENTS)) is None:
            return np.zeros(len(lesions), dtype=bool)
        deviations = np.abs(table.standardise.deviations(features.appearance(lesions)))
        far_features = (deviations > _FAR_DEVIATIONS).sum(axis=1)
        return np.asarray(lesions.is_measured & (far_features >= _FAR_FEATURES))

    def as_bundle(self, card: Card) -> Bundle:
        arrays = Arrays()
        kinds: dict[str, Mapping[InputMix, ScoreScale | Ranker | SizeRule]] = {
            "scale": self.scales, "table": self.tables, "join": self.joins, "sizes": self.sizes
        }  # fmt: skip
        for kind, parts in kinds.items():
            for inputs, part in parts.items():
                arrays |= {f"{kind}/{inputs.words}/{n}": a for n, a in part.arrays().items()}
        parameters = {
            "variants": [inputs.words for inputs in self.scales],
            "knows_children": self.knows_children,
        }
        files = {NETWORK_FILE: self.network.onnx} if self.network else {}
        return Bundle(
            card.model_copy(update={"parameters": card.parameters | parameters}), arrays, files
        )


def taken(columns: Columns, rows: Flags | Indices) -> Columns:
    """The given rows of every column."""
    return {name: values[rows] for name, values in columns.items()}


@cache
def shipped_model() -> Bundle:
    """The shipped model, trained on SLICE-3D."""
    return load_bundle(SHIPPED, pipeline="skin")


@lru_cache(maxsize=2)
def model_of(bundle: Bundle) -> Model:
    """Load the model in a bundle, or refuse one that is incomplete."""

    def arrays_of(kind: str, inputs: InputMix) -> Lookup:
        return lambda name: bundle.array(f"{kind}/{inputs.words}/{name}")

    names = bundle.card.parameters.get("variants")
    variants = [one for one in VARIANTS if isinstance(names, list) and one.words in names]
    onnx = bundle.files.get(NETWORK_FILE)
    if not variants or (onnx is None and any(InputMix.TILES in one for one in variants)):
        raise InputError(f"The model {bundle.card.name} is not a whole skin model")
    if bundle.card.preprocessing != PREPROCESSING:
        raise InputError(f"The model {bundle.card.name} was trained with other preprocessing")
    parts = {one.table_part for one in variants}
    return Model(
        scales={one: ScoreScale.load(arrays_of("scale", one)) for one in variants},
        tables={part: Ranker.load(arrays_of("table", part)) for part in parts if part},
        joins={one: Ranker.load(arrays_of("join", one)) for one in variants if one.is_joined},
        network=TileScorer(onnx) if onnx else None,
        sizes={
            one: SizeRule.load(arrays_of("sizes", one))
            for one in variants
            if f"sizes/{one.words}/allowance" in bundle.arrays
        },
        knows_children=bundle.card.parameters.get("knows_children") is True,
    )
