import json
import subprocess
from dataclasses import replace

import pytest
from PIL import Image
from pydicom import dcmread

from pipelines.contract import Declined, Need, PipelineSettings, Request
from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.imaging.reading import read_study
from pipelines.skin.model import SHIPPED
from pipelines.skin.pipeline import Skin
from testbed.cli import coread
from tests.support.skin import (
    analysed,
    drawn,
    imported,
    lesion_rows,
    read_rows,
    values_of,
    write_export,
    write_rows,
)
from tests.support.validators import dciodvfy_errors

CANCERS = {f"S1{lesion}" for lesion in drawn(1, 20)[2]}


def edit(path, **attributes):
    dataset = dcmread(path)
    dataset.update(attributes)
    dataset.save_as(path)


@pytest.fixture
def capture(tmp_path):
    return imported(write_export(tmp_path / "export"))


def test_a_capture_gets_a_ranking_key_objects_and_a_contact_sheet(capture, tmp_path):
    out, export = tmp_path / "out", tmp_path / "export"
    coread("analyze", capture, "--pipeline", "skin", "--out", out)

    (entry,) = json.loads((out / "findings.json").read_text())
    regions = entry["regions"]
    assert (entry["status"], entry["model"]["provenance"]) == ("done", "public-data")
    assert [region["measurements"]["rank"] for region in regions] == list(range(1, 21))
    assert {region["label"] for region in regions[:2]} == CANCERS
    assert {region["measurements"]["ugly_duckling_rank"] for region in regions[:2]} == {1, 2}
    assert regions[0]["evaluations"] == {"triage": "Over 80% threshold"}
    assert regions[-1]["evaluations"] == {"triage": "Not flagged, not cleared"}
    assert not any(region["probabilities"] for region in regions)

    assert all(dciodvfy_errors(path) == [] for path in out.glob("*.dcm"))
    (selection,) = map(dcmread, out.glob("*key-objects.dcm"))
    labels = {t.SOPInstanceUID: t.ImageComments for t in map(dcmread, capture.glob("tile*"))}
    images = (item for item in selection.ContentSequence if item.ValueType == "IMAGE")
    selected = [labels[item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID] for item in images]
    assert selected == [r["label"] for r in regions if "80%" in r["evaluations"]["triage"]]
    (report,) = out.glob("*sr.dcm")
    words = subprocess.run(["dsrdump", "+Pl", report], capture_output=True, text=True, check=True)
    for phrase in ("No lesion is cleared", "skin tone is unknown", "not a probability", "public"):
        assert phrase in words.stdout

    table = export / "isic24_data_1.0.0.csv"
    coread("score", "skin", table, "--tiles", export / "tiles", "--out", tmp_path / "scores.csv")
    assert {row["isic_id"]: float(row["score"]) for row in read_rows(tmp_path / "scores.csv")} == {
        region["label"]: region["measurements"]["score"] for region in regions
    }


@pytest.mark.parametrize(
    ("export", "variant"),
    [
        ({"vendor": True}, "measurements+tiles"),
        ({"tiles": False}, "measurements+demographics"),
        ({"tiles": False, "vendor": True}, "measurements"),
        ({"table": False}, "tiles"),
    ],
)
def test_the_variant_fits_what_arrived(tmp_path, export, variant):
    findings = analysed(imported(write_export(tmp_path / "export", **export)))
    assert findings.details["variants"] == {variant: 20}
    assert {region.label for region in findings.regions[:2]} == CANCERS
    assert all(values_of(findings, "ugly_duckling_rank")[lesion] <= 3 for lesion in CANCERS)


def test_tiles_without_a_report_keep_their_names_sites_and_age(capture):
    (capture / "lesions.dcm").unlink()
    findings = analysed(capture)
    assert findings.details["variants"] == {"tiles+demographics": 20}
    places = dict(zip(drawn(1, 20)[0].ids, drawn(1, 20)[0].places, strict=True))
    for region in findings.regions:
        place = places[region.label.removeprefix("S1")]
        assert (region.site, region.side) == (place.site, place.side)


def test_a_single_lesion_scores_as_it_does_among_others(capture, tmp_path):
    among = values_of(analysed(capture))
    write_rows(tmp_path / "export" / "isic24_data_1.0.0.csv", lesion_rows()[6:7])
    alone = analysed(imported(tmp_path / "export"))
    assert values_of(alone) == {"S1L0007": among["S1L0007"]}
    assert values_of(alone, "ugly_duckling_rank") == {"S1L0007": None}
    assert "No lesion is cleared" in alone.summary


def test_it_waits_for_the_tiles_that_the_report_lists(capture):
    (capture / "tile-00004.dcm").unlink()
    assert analysed(capture).need is Need.IMAGES


def test_it_runs_only_when_asked(capture):
    request = Request(read_study([capture]), PipelineSettings(), asked=False)
    assert isinstance(Skin().select(request), Declined)


@pytest.mark.parametrize(
    "change",
    [{"ImageType": ["ORIGINAL", "PRIMARY"]}, {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.77.1.7"}],
)
def test_other_photographs_are_outside_its_scope(capture, change):
    edit(capture / "tile-00001.dcm", **change)
    region = next(one for one in analysed(capture).regions if one.label == "S1L0001")
    assert region.details["scored_from"] == "measurements+demographics"
    assert "not declared" in region.notes[0]

    for path in set(capture.iterdir()) - {capture / "tile-00001.dcm"}:
        path.unlink()
    assert "outside the model's scope" in analysed(capture).reason


def test_malformed_dermoscopy_files_are_never_scored(data):
    with pytest.raises(InputError, match="malformed"):
        analysed(data / "skin" / "malformed")


def test_a_lesion_that_cannot_be_scored_is_named_and_ranked_nowhere(tmp_path):
    export = write_export(tmp_path / "export", table=False)
    Image.new("RGB", (120, 120), "tan").save(export / "tiles" / "S1L0001.jpg")
    folder = imported(export)
    edit(folder / "tile-00002.dcm", PixelSpacing=[0.02, 0.02])

    findings = analysed(folder)
    assert "2 could not be judged" in findings.summary
    assert any("examine them: S1L0001" in note for note in findings.notes)
    blank, magnified = findings.regions[-2:]
    assert "blank" in blank.notes[0] and "covers 2 mm" in magnified.notes[0]
    assert blank.flagged and not values_of(findings)["S1L0001"]


def test_a_measurement_in_another_unit_is_not_guessed_at(capture):
    report = dcmread(capture / "lesions.dcm")
    headings = {one.ConceptNameCodeSequence[0].CodeMeaning: one for one in report.ContentSequence}
    group = headings["Imaging Measurements"].ContentSequence[0]
    number = next(item for item in group.ContentSequence if item.ValueType == "NUM")
    number.MeasuredValueSequence[0].MeasurementUnitsCodeSequence[0].CodeValue = "cm"
    report.save_as(capture / "lesions.dcm")

    region = next(one for one in analysed(capture).regions if one.label == "S1L0001")
    assert region.details["scored_from"] == "tiles+demographics"
    assert "not in the unit 'mm'" in region.notes[0]


def test_measurements_unlike_any_in_training_are_withheld(tmp_path):
    # Colours on a scale of 0 to 1, as another scanner might give them.
    colours = [name for name in lesion_rows()[0] if name[7:8] in "LABCH" or "delta" in name]
    rows = [
        row | {c: row[c] / 100 for c in colours if c.startswith("tbp")} for row in lesion_rows()
    ]
    with pytest.raises(InputError, match="unlike any"):
        analysed(imported(write_rows(tmp_path / "lesions.csv", rows)))


def test_two_reports_of_one_lesion_are_declined(capture):
    (capture / "again.dcm").write_bytes((capture / "lesions.dcm").read_bytes())
    edit(capture / "again.dcm", SOPInstanceUID="1.2.3")
    with pytest.raises(InputError, match="one lesion twice"):
        analysed(capture)


def test_a_phantom_model_scores_only_phantoms(capture, tmp_path):
    shipped = Skin().shipped_model()
    card = shipped.card.model_copy(update={"provenance": Provenance.PHANTOM})
    model = replace(shipped, card=card)
    truth = Skin().write_phantom(tmp_path / "phantom", 4)

    assert analysed(capture, model=model).model.provenance is Provenance.PUBLIC_DATA
    findings = analysed(tmp_path / "phantom", model=model)
    assert findings.model.provenance is Provenance.PHANTOM
    assert [findings.regions[0].label] == truth["malignant"]


def test_the_shipped_model_is_small_and_learnt_no_context():
    bundle = Skin().shipped_model()
    assert sum(path.stat().st_size for path in SHIPPED.parent.iterdir()) < 20e6
    assert not any("context" in variant for variant in bundle.card.parameters["variants"])
    assert Skin().trainer(PipelineSettings()).why_not_activate(bundle) == []
