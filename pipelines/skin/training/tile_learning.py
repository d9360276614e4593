"""The tiles' held-out logits and final network: the shipped network's, or a new one's."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from pipelines.arrays import Floats, Indices
from pipelines.errors import InputError
from pipelines.learning import Task, cached
from pipelines.learning.splits import Split
from pipelines.skin.analysis import score_tiles
from pipelines.skin.method.network import TileScorer
from pipelines.skin.method.ranker import Arrays
from pipelines.skin.model import model_of, shipped_model
from pipelines.skin.training.cohort import SkinCohort, read_source
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.seen_tiles import SEEN_TILES, id_digests

if TYPE_CHECKING:
    from pipelines.skin.training.fine_tuning import TileNetwork, TrainingSchedule


_MAX_BENIGN = 30_000


@dataclass(frozen=True, eq=False)
class TileLearner:
    """Scores a cohort's tiles with the shipped network, or with newly trained ones."""

    cohort: SkinCohort
    task: Task[SkinOptions]

    def held_out(self, splits: Sequence[Split], stage: str) -> Floats:
        if not self.task.options.fine_tune:
            return self._shipped_logits
        logits = np.full(len(self.cohort.truth), np.nan)
        for number, (train, test) in enumerate(splits, 1):
            test = test[self.cohort.tiled[test]]
            if len(test) and len(np.unique(self.cohort.truth[self._training_rows(train)])) == 2:
                name = f"{stage}: network {number} of {len(splits)}"
                logits[test] = self._tested(train, test, name)
        return logits

    def network(self) -> TileScorer:
        if not self.task.options.fine_tune:
            return self._shipped
        everything = np.arange(len(self.cohort.truth))

        def compute() -> Arrays:
            from pipelines.skin.training.fine_tuning import exported

            onnx = exported(self._fine_tuned(everything, "Final network"))
            return {"onnx": np.frombuffer(onnx, np.uint8)}

        return TileScorer(self._remembered(compute, everything)["onnx"].tobytes())

    @cached_property
    def _shipped(self) -> TileScorer:
        bundle, cohort = shipped_model(), self.cohort
        digests = id_digests(cohort.lesions.ids[cohort.tiled].tolist())
        if seen := np.isin(digests, bundle.array(SEEN_TILES)).sum():
            raise InputError(
                f"The shipped network was trained on {seen} of these tiles, so its scores for them "
                "are not held out. Give --fine-tune, or leave those tiles out"
            )
        network = model_of(bundle).network
        assert network
        return network

    @cached_property
    def _shipped_logits(self) -> Floats:
        tiles, rows = self.cohort.tiles, np.flatnonzero(self.cohort.tiled).tolist()
        return score_tiles(self._shipped, len(tiles), rows, lambda row: read_source(tiles[row]))[0]

    def _tested(self, train: Indices, test: Indices, stage: str) -> Floats:
        def compute() -> Arrays:
            blocks = map(self._fine_tuned(train, stage).logits, self.cohort.pixel_blocks(test))
            return {"logits": np.concatenate(list(blocks))}

        return self._remembered(compute, train, test)["logits"]

    def _training_rows(self, rows: Indices) -> Indices:
        return self.cohort.thinned(rows[self.cohort.tiled[rows]], _MAX_BENIGN, seed=self.task.seed)

    @cached_property
    def _plan(self) -> TrainingSchedule:
        if not all(map(find_spec, ("torch", "timm", "onnx"))):
            raise InputError("--fine-tune needs PyTorch, timm and ONNX: install the train extra")
        from pipelines.skin.training.fine_tuning import TrainingSchedule

        return TrainingSchedule(steps=self.task.options.steps, batch=self.task.options.batch)

    def _fine_tuned(self, rows: Indices, stage: str) -> TileNetwork:
        from pipelines.skin.training.fine_tuning import fine_tune

        rows = self._training_rows(rows)
        return fine_tune(
            self.cohort.pixels(rows),
            self.cohort.truth[rows],
            self._plan,
            seed=self.task.seed,
            progress=lambda done, total: self.task.progress(stage, done, total),
        )

    def _remembered(self, compute: Callable[[], Arrays], *rows: Indices) -> Arrays:
        """So `train` after `evaluate`, or after an interruption, fits no network twice."""
        key = [self._content, repr(self._plan), self.task.seed, *(part.tolist() for part in rows)]
        return cached(self.task.cache, (), key, compute)

    @cached_property
    def _content(self) -> str:
        cohort = self.cohort
        digest = hashlib.sha256(cohort.truth.tobytes() + cohort.tiled.tobytes())
        for pixels in cohort.pixel_blocks(np.flatnonzero(cohort.tiled)):
            digest.update(pixels.tobytes())
        return digest.hexdigest()
