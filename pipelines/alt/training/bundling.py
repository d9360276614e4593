"""Makes a bundle: trains on a cohort, or enrols new sites in a trained model."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, replace

import numpy as np

from pipelines.alt import model as radiomic_model
from pipelines.alt.model import Parameters, RadiomicModel
from pipelines.alt.selection import NAME
from pipelines.alt.training.cohort import ONE_SITE, AltCohort
from pipelines.alt.training.evaluation import BART, GROWN, VOLUME, Results, cross_validate, figures
from pipelines.alt.training.fitting import fit_model
from pipelines.alt.training.options import AltOptions
from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.learning import Bundle, Performance, Task
from pipelines.learning.bart.forest import LEAF
from pipelines.wording import counted

MIN_ENROLLED_CASES = 20
MIN_GROWN_CASES_PER_CLASS = 10

_METRICS = {
    "AUC": (BART, "auc"),
    "sensitivity": (BART, "sensitivity"),
    "specificity": (BART, "specificity"),
    "AUC of volume alone": (VOLUME, "auc"),
    "AUC on grown outlines": (GROWN, "auc"),
}


def train_bundle(cases: AltCohort, task: Task[AltOptions]) -> Bundle:
    """Cross-validate, fit on every case, and write the card."""
    options = task.options
    preprocessing = cases.making.preprocessing(cases.names)
    performance = _performance(cases, cross_validate(cases, task, compare=False), options)
    task.progress("Final fit", 0, 1)
    fit = fit_model(cases, options, seed=task.seed)
    forest = fit.posterior.export()
    columns = np.where(forest.feature == LEAF, LEAF, fit.columns[forest.feature])
    task.progress("Final fit", 1, 1)

    harmonised = fit.combat.apply(cases.values, cases.sites)
    deciles = np.quantile(harmonised, np.arange(1, 10) / 10, axis=0)
    parameters = Parameters(
        **asdict(fit.bart),
        threshold=fit.threshold,
        harmonised=options.harmonise,
        sites=list(fit.combat.sites),
        scanners=_scanners(cases),
        distance_limit=radiomic_model.distance_limit(harmonised, deciles),
        classifies_grown_outlines=_proven_on_grown(cases, performance),
    )
    forest = replace(forest, feature=columns.astype(np.int32))
    model = RadiomicModel(cases.names, parameters, fit.combat, forest, deciles)
    source = "A table of features" if cases.scanners is None else "MRI studies"
    prevalence = cases.is_positive.mean()
    card = cases.card(
        pipeline=NAME,
        name=options.name,
        method=f"Probit BART on {len(fit.columns)} radiomic features",
        data=f"{source} with lipoma or ALT labels, from {counted(len(set(cases.sites)), 'site')}",
        terms="Those of the institution that trained it",
        performance=tuple(performance.values()),
        preprocessing=preprocessing,
        parameters=parameters.model_dump(),
        limits=(
            "It tells lipoma from ALT, and knows no other diagnosis.",
            f"Its probabilities hold where about {prevalence:.0%} of lesions are ALT.",
        ),
    )
    return Bundle(card, model.arrays())


def enrol_sites(bundle: Bundle, cases: AltCohort, options: AltOptions) -> Bundle:
    """Add new sites to a model. Its trees, and its predictions at known sites, stay as they are."""
    model, card = RadiomicModel.of(bundle), bundle.card
    if not model.parameters.harmonised:
        raise InputError(f"{card.name} was trained without ComBat, so it has no sites to add to")
    if cases.making.preprocessing(cases.names) != card.preprocessing:
        raise InputError(f"These cases were not preprocessed as those of {card.name} were")
    combat, counts = model.combat, Counter(cases.sites.tolist())
    for site, count in counts.items():
        if site == ONE_SITE:
            raise InputError("Name the site to enrol in a 'site' column")
        if model.site_named(site):
            raise InputError(f"{card.name} already knows the site {site!r}")
        if count < MIN_ENROLLED_CASES:
            raise InputError(f"{site!r} has {count} usable cases; it needs {MIN_ENROLLED_CASES}")
        combat = combat.enrol(site, cases.values[cases.sites == site])
    scanners = _scanners(cases) | model.parameters.scanners
    parameters = model.parameters.model_copy(
        update={"sites": list(combat.sites), "scanners": scanners}
    )
    limit = f"Enrolled without labels, so its performance there is unknown: {', '.join(counts)}."
    changes = {
        "name": options.name if "name" in options.model_fields_set else card.name,
        "provenance": Provenance.PHANTOM if cases.holds_phantom else card.provenance,
        "parameters": parameters.model_dump(),
        "limits": (*card.limits, limit),
    }
    arrays = {**bundle.arrays, **replace(model, combat=combat).arrays()}
    return Bundle(card.model_copy(update=changes), arrays)


def _performance(cases: AltCohort, results: Results, options: AltOptions) -> dict[str, Performance]:
    performance = {}
    for metric, (model, key) in _METRICS.items():
        row = figures(cases, results[model]) if model in results else None
        if row and not np.isnan(row[key].low):
            scheme = f"{options.folds}-fold cross-validation by patient, {row['cases']} cases"
            performance[metric] = Performance.of(
                metric, row[key], chance=0.5 if key == "auc" else None, scheme=scheme
            )
    return performance


def _proven_on_grown(cases: AltCohort, performance: dict[str, Performance]) -> bool:
    measured = performance.get("AUC on grown outlines")
    if cases.grown is None or measured is None:
        return False
    counts = cases.take(~np.isnan(cases.grown[:, 0])).class_counts
    return measured.beats_chance and min(counts.values()) >= MIN_GROWN_CASES_PER_CLASS


def _scanners(cases: AltCohort) -> dict[str, str]:
    if cases.scanners is None:
        return {}
    pairs = sorted(set(zip(cases.scanners.tolist(), cases.sites.tolist(), strict=True)))
    sites = Counter(scanner for scanner, _ in pairs)
    return {scanner: site for scanner, site in pairs if sites[scanner] == 1 and scanner.strip(" /")}
