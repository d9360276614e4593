"""`coread train cno` and `coread evaluate cno`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Card, CitedSource, Performance, TrainingPatients, provenance_of
from pipelines.learning.trainer import Assessment, Options, Task, Trainer, Unusable
from pipelines.regions.labels import LesionNames

if TYPE_CHECKING:
    from pipelines.cno.ensemble.model import Votes
    from pipelines.cno.training.evaluation import Cohort


class CnoOptions(Options):
    variant: Literal["paper", "magnitude"] = Field(
        "paper", description="magnitude adds the size of each change, so that stable can be learnt"
    )
    words: int = Field(50, ge=2, le=2000, description="The number of visual words")
    folds: int = Field(5, ge=2, le=50, description="Cross-validation folds, split by patient")
    network: Path | None = Field(
        None, description="Inception-v3 weights, or any ONNX network, in place of the download"
    )


class CnoTrainer(Trainer[CnoOptions]):
    options_type = CnoOptions

    def __init__(self, lesion_names: LesionNames) -> None:
        self.lesion_names = lesion_names

    def preprocessing(self) -> Mapping[str, Any]:
        return {"slices": "registered, marked or most changed", "words": "SIFT", "version": 1}

    def check(self, task: Task[CnoOptions]) -> Mapping[str, int]:
        from pipelines.cno.training.dataset import find_pairs, read_panel

        read_panel(task)
        return Counter(case.label for case, _ in find_pairs(task, self.lesion_names))

    def train(self, task: Task[CnoOptions]) -> Bundle:
        from pipelines.cno.ensemble.features import NETWORK, NETWORK_FILE
        from pipelines.cno.training.fitting import fit

        options, (cohort, network) = task.options, self._measure(task)
        for one in cohort.measured:
            if not one.pairs:
                task.left_out(Unusable(one.case.line, "its studies could not be registered"))
        answers = cohort.answers(_cross_validate(cohort, task, options.variant))
        accuracy = cohort.balanced_accuracy(answers, task.seed)
        used = [one for one in cohort.measured if one.pairs]
        counts = Counter(one.case.label for one in used)
        held_out = Performance(
            metric="balanced accuracy",
            value=accuracy.value,
            interval=accuracy.interval,
            chance=1 / len(counts),
            scheme=f"{options.folds}-fold cross-validation by patient",
        )
        card = Card(
            pipeline="cno",
            name="cno-ensemble",
            provenance=provenance_of(one.visits.holds_phantom for one in used),
            method=f"Soft vote of network features and {options.words} visual words",
            data="Pairs of STIR or fat-suppressed studies",
            cases=len(used),
            patients=len({one.patient for one in cohort.examples}),
            class_counts=dict(counts),
            performance=(held_out,),
            preprocessing=dict(self.preprocessing()),
            parameters={
                "variant": options.variant,
                "network": options.network.name if options.network else NETWORK,
            },
            sources=(CitedSource(what="The design", citation=_PAPER),),
            limits=("It sees one slice of each study.",),
            training_patients=TrainingPatients.of(one.visits.patient_id for one in used),
        )
        magnitude = options.variant == "magnitude"
        arrays = fit(cohort.examples, words=options.words, magnitude=magnitude, seed=task.seed)
        return Bundle(card, arrays, {NETWORK_FILE: network})

    def evaluate(self, task: Task[CnoOptions]) -> Assessment:
        from pipelines.cno.training.dataset import read_panel
        from pipelines.cno.training.evaluation import assess

        panel, (cohort, _) = read_panel(task), self._measure(task)
        votes = {name: _cross_validate(cohort, task, name) for name in ("paper", "magnitude")}
        return assess(cohort, votes, panel, headline=task.options.variant, seed=task.seed)

    def _measure(self, task: Task[CnoOptions]) -> tuple[Cohort, bytes]:
        from pipelines.cno.ensemble.features import load_network
        from pipelines.cno.method import rule
        from pipelines.cno.training.dataset import find_pairs, measure
        from pipelines.cno.training.evaluation import Cohort

        found = find_pairs(task, self.lesion_names)
        network = load_network(task.options.network) if found else b""
        recipe = [self.preprocessing(), rule.EVIDENCE.version]
        return Cohort.of(measure(found, task, network, recipe)), network


_PAPER = (
    "Bhat et al. 2020, Artificial intelligence for interpretation of segments of whole body MRI "
    "in CNO"
)


def _cross_validate(cohort: Cohort, task: Task[CnoOptions], variant: str) -> Votes:
    from pipelines.cno.training.evaluation import cross_validate

    words, folds, magnitude = task.options.words, task.options.folds, variant == "magnitude"
    return cross_validate(cohort, words=words, magnitude=magnitude, folds=folds, seed=task.seed)
