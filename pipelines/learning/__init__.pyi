__all__ = [
    "Assessment",
    "Bundle",
    "Card",
    "Case",
    "CitedSource",
    "Cohort",
    "CohortTrainer",
    "Example",
    "Options",
    "Performance",
    "Predictions",
    "Report",
    "Scores",
    "Sheet",
    "Task",
    "Trainer",
    "Unusable",
    "cached",
    "load_bundle",
    "measure_cases",
    "measure_cohort",
    "metrics",
    "plots",
    "read_sheet",
    "refuse_patients",
    "require_ready",
    "save_bundle",
]

from . import metrics, plots
from .bundle import Bundle, load_bundle, save_bundle
from .card import Card, CitedSource, Performance
from .cohort import Cohort, Example, measure_cohort
from .frame import CohortTrainer
from .predictions import Predictions
from .report import Report
from .sheet import Case, Sheet, cached, measure_cases, read_sheet, require_ready
from .trainer import Assessment, Options, Scores, Task, Trainer, Unusable, refuse_patients
