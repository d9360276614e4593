import numpy as np
import pytest

from pipelines.errors import InputError
from pipelines.learning import (
    Bundle,
    Cohort,
    CohortTrainer,
    Example,
    Options,
    Predictions,
    Task,
    measure_cohort,
    read_sheet,
)
from pipelines.tables import write_table

CLASSES = ("sick", "well")


class Given(CohortTrainer):
    """Its sheet says what each case's images would."""

    options_type, pipeline, title = Options, "given", "Given"

    def preprocessing(self):
        return {"version": 1}

    def read_cohort(self, task):
        sheet = read_sheet(task)
        rows = enumerate(zip(*map(sheet.table.text, ("label", "in_images")), strict=True))
        examples = [Example(row, label, [row], False, False, name) for row, (label, name) in rows]
        return Cohort.of(sheet, examples, CLASSES, ["row"])

    def fit(self, cohort, task):
        return Bundle(self.card(cohort, name="given"))

    def assess(self, cohort, task, report):
        return {}, self.predict(None, cohort)

    def predict(self, bundle, cohort):
        return Predictions.binary(CLASSES, np.where(cohort.is_positive, 0.8, 0.3))


def task_of(folder, in_images, **columns):
    columns = {"label": CLASSES * 3, "in_images": in_images, **columns}
    write_table(folder / "cases.csv", list(columns), zip(*columns.values(), strict=True))
    return Task(data=folder / "cases.csv", options=Options())


def test_the_card_counts_patients_by_any_id_that_they_share(tmp_path):
    card = Given().train(task_of(tmp_path, "aabcde", patient_id="123445")).card
    assert (card.cases, card.patients, card.prevalence) == (6, 4, 0.5)
    assert card.provenance == "site-data" and card.reference["row"].mean == 2.5
    assert "a" in card.training_patients and "5" in card.training_patients


def test_an_anonymisers_one_id_gives_way_to_the_sheets_and_is_never_guessed_past(tmp_path):
    card = Given().train(task_of(tmp_path, ["ANON"] * 6, patient_id="123456")).card
    assert card.patients == 6 and "ANON" not in card.training_patients
    with pytest.raises(InputError, match="same patient id"):
        Given().train(task_of(tmp_path, ["ANON"] * 6))


def test_held_out_answers_come_back_in_the_cohorts_order(tmp_path):
    def own_row(train, test):
        assert not set(train.patients) & set(test.patients)
        return test.values[:, 0]

    cohort = Given().read_cohort(task_of(tmp_path, "aabcde"))
    assert cohort.held_out(own_row, 3, 0).tolist() == list(range(6))


def test_the_report_lists_left_out_cases_by_line(tmp_path):
    class Partly(Given):
        def read_cohort(self, task):
            measure_cohort(task, dict(zip(CLASSES, CLASSES, strict=True)), None)
            return super().read_cohort(task)

    assessment = Partly().evaluate(task_of(tmp_path, "abcdef", study=range(6)))
    assert "does not exist</td><td>6</td><td>2, 3, 4, 5, 6, 7" in assessment.report.html()
    assert assessment.metrics["left_out"][0] == {"line": 2, "reason": "its folder does not exist"}
