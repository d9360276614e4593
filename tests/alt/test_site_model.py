"""A three-site phantom cohort goes from DICOM through `train` to a served prediction."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread

from pipelines.alt.phantom import paint_thigh, write_phantom
from pipelines.alt.pipeline import Alt, AltSettings
from pipelines.alt.training import studies
from pipelines.contract import Request, with_fitting_model
from pipelines.imaging.grid import Mask
from pipelines.imaging.reading import read_studies
from pipelines.learning.bundle import Bundle, load_bundle
from pipelines.learning.metrics import auc
from pipelines.phantoms.annotations import write_rtstruct
from pipelines.tables import read_table
from testbed.cli import coread
from testbed.recorder import Recorder
from testbed.service import Service
from tests.support.learning import QUICK, coread_here, write_columns

MATRIX = 64
NEW_ALT = 103


def write_cohort(folder, seeds):
    truths = [write_phantom(folder / f"case-{seed}", seed, matrix=MATRIX) for seed in seeds]
    return write_columns(
        folder / "sheet.csv",
        study=[f"case-{seed}" for seed in seeds],
        label=[truth["label"] for truth in truths],
        site=[truth["site"].replace("Site", "Centre") for truth in truths],
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    sheet, model = write_cohort(folder, range(42)), folder / "site.bundle"
    options = ("--folds", 5, "--k", 2, "--burn-in", 100, "--draws", 200)
    coread("train", "alt", sheet, "--out", model, "--cache", folder / "cache", *options)
    return model


@pytest.fixture(scope="module")
def bundle(trained):
    return load_bundle(trained)


def phantom(folder, seed=NEW_ALT, **options):
    write_phantom(folder, seed, **{"matrix": MATRIX} | options)
    return read_studies([folder])[0]


def analyse(study, model, *, asked=True, **settings):
    request = Request(study, AltSettings(**settings), asked=asked, model=model)
    return Alt().run(with_fitting_model(Alt(), request), Alt().select(request).inputs)


def altered(bundle, *, parameters=(), **changes):
    changes["parameters"] = bundle.card.parameters | dict(parameters)
    return Bundle(bundle.card.model_copy(update=changes), bundle.arrays)


def eager(bundle):
    """So small a cohort gives wide intervals, which only a low threshold leaves on one side."""
    return altered(bundle, parameters={"threshold": 0.02})


def has_class(region):
    return any(one.key == "class" for one in region.evaluations)


def test_the_running_service_uses_a_model_once_it_is_activated(trained, tmp_path):
    before, after = phantom(tmp_path / "before", 111), phantom(tmp_path / "after")
    with Recorder() as pacs, Service(tmp_path / "node", send_to=pacs.address) as service:
        service.push(tmp_path / "before", to="COREAD_ALT")
        shipped = service.findings(*service.settled(before.uid))
        installing = ("models", "install", trained, "--activate", "--config", service.config)
        assert coread_here(*installing) is None
        service.push(tmp_path / "after", to="COREAD_ALT")
        served = service.findings(*service.settled(after.uid))
        reports = [dcmread(BytesIO(one.file)) for one in pacs.received]

    assert shipped["model"]["provenance"] == "public-data" and shipped["conclusion"] is None
    assert served["model"]["provenance"] == "phantom" and served["conclusion"] == "indeterminate"
    (region,) = served["regions"]
    low, high = region["intervals"]["alt"]
    assert 0 < low < region["probabilities"]["alt"] < high < 1
    (report,) = [
        one for one in reports if (one.Modality, one.StudyInstanceUID) == ("SR", after.uid)
    ]
    text = " ".join(str(element.value) for element in report.iterall() if element.VR != "SQ")
    assert "credible interval" in text and "never scores a patient" in text


def test_the_card_describes_the_cohort(bundle):
    card = bundle.card
    assert (card.cases, card.patients, card.prevalence) == (42, 42, 0.5)
    assert len(card.reference) == 1132 and "PHANTOM-ALT-7" in card.training_patients
    assert card.parameters["sites"] == ["Centre A", "Centre B", "Centre C"]
    assert {"AUC of volume alone", "AUC on grown outlines"} < {p.metric for p in card.performance}


def test_new_studies_score_alike_from_a_sheet_and_in_the_pipeline(trained, bundle, tmp_path):
    sheet, out = write_cohort(tmp_path, range(200, 212)), tmp_path / "scores.csv"
    options = ("--model", trained, "--cache", tmp_path / "cache")
    assert coread_here("score", "alt", sheet, "--out", out, *options) is None
    scores = read_table(out).numbers("score")
    assert auc([0, 1] * 6, scores).value > 0.75
    (region,) = analyse(read_studies([tmp_path / "case-203"])[0], bundle).regions
    assert region.probabilities[0].value == pytest.approx(scores[3])
    assert region.details["site"] == "Centre C"


def test_the_radiologist_is_told_what_drove_it(bundle, tmp_path):
    findings = analyse(phantom(tmp_path), eager(bundle))
    (region,) = findings.regions
    assert "favours ALT" in findings.summary and not findings.notes
    assert region.evaluations[0].value.meaning == "Atypical lipomatous tumour"
    aspect, effect = next(iter(region.details["effects"].items()))
    assert effect > 0 and f"raised {100 * effect:.0f} points by {aspect}" in " ".join(region.notes)
    cautious = altered(bundle, parameters={"threshold": 1.001})
    assert analyse(read_studies([tmp_path])[0], cautious).conclusion == "lipoma"


def test_an_interval_that_spans_the_threshold_gives_no_diagnosis(bundle, tmp_path):
    study = phantom(tmp_path)
    (probability,) = analyse(study, bundle).regions[0].probabilities
    inside = (probability.value + probability.interval[0]) / 2
    findings = analyse(study, altered(bundle, parameters={"threshold": inside}))
    assert findings.conclusion == "indeterminate" and "favours" not in findings.dictated
    assert findings.as_json()["regions"][0]["evaluations"]["class"] == "Indeterminate"


def test_without_an_ask_there_are_only_measurements(bundle, tmp_path):
    findings = analyse(phantom(tmp_path), bundle, asked=False)
    assert (findings.model, findings.conclusion, findings.regions[0].probabilities) == (
        None,
        None,
        (),
    )


def test_a_phantom_model_or_other_preprocessing_leaves_only_context(bundle, tmp_path):
    study = phantom(tmp_path)
    for findings, reason in (
        (analyse(replace(study, is_phantom=False), bundle), "never scores a patient"),
        (analyse(study, altered(bundle, preprocessing={"binWidth": 25})), "made another way"),
    ):
        assert findings.conclusion is None and findings.model.provenance == "public-data"
        assert "No classifier is installed" in findings.notes[0] and reason in findings.notes[0]
        assert [one.key for one in findings.regions[0].probabilities] == ["alt_share_in_cohort"]
        assert not has_class(findings.regions[0])


def test_an_unseen_site_is_flagged_unless_the_configuration_names_it(bundle, tmp_path):
    phantom(tmp_path)
    for path in tmp_path.rglob("*.dcm"):
        dataset = dcmread(path)
        dataset.InstitutionName = "Elsewhere"
        dataset.save_as(path)
    (study,) = read_studies([tmp_path])
    assert "has not seen this site" in analyse(study, bundle).notes[0]
    assert not analyse(study, bundle, site="centre a").notes


def assert_withheld(findings, reason):
    assert findings.conclusion is None and reason in findings.summary
    assert not any(region.probabilities or has_class(region) for region in findings.regions)


def test_a_nodule_withholds_the_class_and_is_reported(bundle, tmp_path):
    study = phantom(tmp_path, nodule=True)
    for model in (bundle, None):
        findings = analyse(study, model)
        assert_withheld(findings, "non-fatty nodule")
    lesion, nodule = findings.regions
    assert 0 < nodule.mask.volume_ml < lesion.mask.volume_ml / 4
    assert len(findings.key_images[0].panels[0].overlays) == 2


def test_a_study_is_alt_if_any_lesion_is_and_lipoma_only_if_all_are(bundle, tmp_path, capsys):
    (stack,) = phantom(tmp_path / "study", drawn="nothing").stacks
    tumour = Mask.of(paint_thigh(NEW_ALT, matrix=MATRIX).tumour.full(), stack.grid)
    muscle = Mask(np.ones((4, 5, 5), bool), stack.grid, (2, 42, 28))
    write_rtstruct(tmp_path / "study" / "two.dcm", stack, {"Lesion A": tumour, "Lesion B": muscle})
    (study,) = read_studies([tmp_path / "study"])
    both = analyse(study, eager(bundle))
    assert both.conclusion == "alt"
    assert "sarcoma, is not excluded. Lesion A: The model favours ALT" in both.summary
    cautious = analyse(study, altered(bundle, parameters={"threshold": 1.001}))
    assert cautious.conclusion is None and "Of 2 lesions, Lesion B" in cautious.summary

    columns = {"study": ["study"] * 2, "label": ["ALT"] * 2, "lesion": ["lesion a", ""]}
    sheet = write_columns(tmp_path / "sheet.csv", **columns)
    assert coread_here("train", "alt", sheet, "--dry-run", "--cache", tmp_path / "cache") is None
    printed = capsys.readouterr()
    assert "1 ALT" in printed.out and "Line 3 is left out: 2 of its lesions match" in printed.err


def test_features_far_from_the_training_cases_withhold_the_class(bundle, tmp_path):
    phantom(tmp_path, label="lipoma")
    random = np.random.default_rng(0)
    for path in tmp_path.rglob("*.dcm"):
        if "PixelData" in (dataset := dcmread(path)):
            grainy = dataset.pixel_array * random.uniform(0.7, 1.3, (MATRIX, MATRIX))
            dataset.PixelData = grainy.astype(dataset.pixel_array.dtype).tobytes()
            dataset.save_as(path)
    assert_withheld(analyse(read_studies([tmp_path])[0], bundle), "lie far from")


def test_a_real_sarcoma_gets_no_class_from_any_model(bundle, data):
    (study,) = read_studies([data / "sarcoma-thigh"])
    assert_withheld(analyse(study, altered(bundle, provenance="site-data")), "not mostly of fat")


def test_a_grown_outline_needs_a_model_proven_on_grown_outlines(trained, bundle, tmp_path):
    study = phantom(tmp_path / "marked", drawn="mark")
    assert analyse(study, eager(bundle)).conclusion == "alt"
    unproven = altered(bundle, parameters={"classifies_grown_outlines": False})
    assert_withheld(analyse(study, unproven), "grown from a mark")


def test_a_second_run_measures_nothing_again(trained, tmp_path, monkeypatch):
    monkeypatch.delattr(studies, "measure")
    folder, out = trained.parent, tmp_path / "again.bundle"
    options = ("--cache", folder / "cache", "--features", 5, *QUICK)
    assert coread_here("train", "alt", folder / "sheet.csv", "--out", out, *options) is None
    assert len(set(load_bundle(out).arrays["feature"].tolist()) - {-1}) == 5


def test_a_dry_run_lists_each_unusable_case(tmp_path, capsys):
    for name, options in {
        "fine": {},
        "bare": {"drawn": "nothing"},
        "solid": {"nodule": True},
    }.items():
        phantom(tmp_path / name, **options)
    (tmp_path / "empty").mkdir()
    sheet = write_columns(
        tmp_path / "sheet.csv",
        study=["fine", "bare", "solid", "empty", "absent", "pending"],
        label=["ALT"] * 5 + [""],
    )
    assert coread_here("train", "alt", sheet, "--dry-run", "--cache", tmp_path / "cache") is None
    printed = capsys.readouterr()
    assert "1 usable cases: 1 ALT, 0 lipoma" in printed.out
    lines = {int(line.split()[1]): line for line in printed.err.splitlines() if "left out" in line}
    reasons = {3: "outlined", 4: "nodule", 5: "No DICOM", 6: "does not exist", 7: "no label"}
    assert set(lines) == set(reasons) and all(reasons[at] in lines[at] for at in lines)

    config = tmp_path / "coread.toml"
    config.write_text('[[series_kinds]]\ndescription = "."\nkind = "t2"\n')
    assert "no usable case" in coread_here("train", "alt", sheet, "--dry-run", "--config", config)
    assert "Line 2 is left out: The study has no T1" in capsys.readouterr().err

    write_columns(sheet, study=["fine", "./fine"], label=["ALT", "lipoma"])
    assert "the same folder as line 2" in coread_here("train", "alt", sheet, "--dry-run")
