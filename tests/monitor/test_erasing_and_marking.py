import re
from dataclasses import replace
from datetime import date
from io import BytesIO

import numpy as np
import pytest
from PIL import Image as Picture
from pydicom import dcmread

from node.admin.marking import marks, slices
from node.ledger.schema.studies import InstanceRow, QuarantineRow, StudyRow
from node.ledger.studies.marks import remove_marks
from node.receive.receiver import store_object
from node.route.checking import check_study
from node.route.stored import load_study
from node.spool.incoming import InstanceOrigin
from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image, PhantomStudy
from pipelines.regions.asks import asked_pipelines
from testbed.service import eventually
from tests.support.monitor import stow
from tests.support.parts import new_ledger, rows
from tests.support.toy import Case

# The steps between slices, rows and columns, in patient millimetres.
LAYOUTS = {
    "axial": [[0, 0, 4], [0, 2, 0], [1.5, 0, 0]],
    "prone": [[0, 0, 4], [0, -2, 0], [-1.5, 0, 0]],
    "turned": [[0, 0, -4], [2, 0, 0], [0, 1.5, 0]],
    "sagittal, upside down": [[4, 0, 0], [0, 0, 2], [0, 1.5, 0]],
}


def numbers(path):
    return np.array(re.findall(r"[\d.]+", path), float).reshape(-1, 2)


@pytest.mark.parametrize("steps", LAYOUTS.values(), ids=LAYOUTS)
def test_a_line_between_two_dots_on_the_screen_joins_them_in_the_patient(tmp_path, steps):
    ledger, values = new_ledger(tmp_path), np.zeros((3, 20, 30), np.float32)
    values[1, 3, 5], values[1, 14, 22] = 1000, 500
    image = Image(Volume(values, Grid.from_steps(values.shape, steps, (5, 6, 7))), Kind.CT)
    for instance in PhantomStudy("DOTS").write(tmp_path / "in", [image]).instances:
        store_object(ledger, instance.path.read_bytes(), InstanceOrigin("CT", "COREAD"))
    (row,) = rows(ledger, StudyRow)
    series = slices.StackReference(row.id, row.revision, 0)
    shown = np.array(Picture.open(BytesIO(slices.slice_png(ledger, series, 1, (0, 1000)))))
    ends = [(np.argwhere(shown == grey)[0] + 0.5)[::-1] / shown.shape[::-1] for grey in (255, 128)]
    screen = slices.Screen.of(stack := slices.stack_with(ledger, series, 1))
    assert screen.letters in (list("RLAP"), list("APHF"))

    line = marks.DrawnLine(series, 1, np.ravel(ends).tolist(), "liver")
    with pytest.raises(InputError, match="alt cannot use this mark"):
        marks.save_mark(ledger, "ann", replace(line, pipeline="alt"))
    length_mm = marks.save_mark(ledger, "ann", line)
    (saved,) = marks.saved_marks(ledger, row.id, row.revision + 1)
    ends_mm = np.multiply(ends, (screen.width_mm, screen.height_mm))
    assert np.sort(numbers(saved.path), 0) == pytest.approx(np.sort(ends_mm, 0), abs=0.06)
    dot = slices.outline_paths(Mask.of(stack.load().values > 750, stack.grid))
    corners = numbers(re.sub(r"[hv][\d.]+", "", dot[1]))
    assert (corners.min(0) + corners.max(0)) / 2 == pytest.approx(ends_mm[0], abs=0.01)
    assert length_mm == pytest.approx(np.hypot(11 * 2, 17 * 1.5))
    study = load_study(ledger, row.id).study
    (drawing,) = dcmread(study.annotations[0].path).GraphicAnnotationSequence
    drawn_on = drawing.ReferencedImageSequence[0].ReferencedSOPInstanceUID
    pixels = next(one for one in study.instances if one.sop_uid == drawn_on).dataset().pixel_array
    x1, y1, x2, y2 = map(int, drawing.GraphicObjectSequence[0].GraphicData)
    assert pixels[y1, x1] - pixels[y2, x2] == pixels[y2, x2] - pixels[0, 0] > 0
    assert asked_pipelines(study) == {"liver"}

    with pytest.raises(InputError, match="has changed"):
        marks.save_mark(ledger, "ann", line)
    remove_marks(ledger, "ann", row.id)
    assert not load_study(ledger, row.id).study.annotations
    assert not study.annotations[0].path.exists()
    (after,) = rows(ledger, StudyRow)
    assert (after.instance_count, after.size_bytes) == (row.instance_count, row.size_bytes)


def test_erasing_leaves_no_byte_of_the_patient_and_spares_others(monitor, tmp_path):
    web, ledger = monitor.with_token(), monitor.ledger
    theirs = {"patient_id": "GONE-1", "patient_name": "Quixote^Alonso"}
    cases = [
        Case(tmp_path / "a", **theirs),
        Case(tmp_path / "b", **theirs, year=2025),
        Case(tmp_path / "c", "GONE-12"),
    ]
    only_damaged = [Case(tmp_path / "d", **theirs, year=2020), Case(tmp_path / "e", "GONE-13")]
    for number, case in enumerate(cases, 1):
        stow(web, case.files)
        eventually(lambda n=number: len(rows(ledger, InstanceRow)) == 8 * n)
    for case in only_damaged:
        case.files[0].write_bytes(case.files[0].read_bytes()[:-500])
        stow(web, case.files[:1])
    eventually(lambda: len(rows(ledger, QuarantineRow)) == 2)
    web.post("/api/models/alt/outcomes", json={"study": 1, "label": "ALT"}).raise_for_status()
    web.get("/studies?q=Quixote").raise_for_status()
    assert web.get("/studies/1/erase").text.count(" checked") == 2

    for ids, typed in (([1, 2], "GONE-12"), ([1, 3], "GONE-1")):
        assert (
            web.post("/api/studies/erase", json={"ids": ids, "confirm": typed}).status_code == 400
        )
    answer = web.post("/api/studies/erase", json={"ids": [1, 2], "confirm": "GONE-1"}).json()
    assert answer["message"] == "Erased 2 studies and 1 quarantined file."
    files = [path for path in monitor.settings.data_dir.rglob("*") if path.is_file()]
    kept = b"".join(path.read_bytes() for path in files)
    assert not [word for word in ("Quixote", cases[0].uid, cases[1].uid) if word.encode() in kept]
    assert [study.patient_id for study in rows(ledger, StudyRow)] == ["GONE-12"]
    trail = [line["action"] for line in web.get("/api/audit?study=1&actor=TOKEN:Admin").json()]
    assert trail == ["patient erased", "saw in a list", "outcome"]

    (spared,) = rows(ledger, QuarantineRow)
    assert b"GONE-13" in web.get(f"/api/quarantine/{spared.id}").content
    assert spared.reason in web.get("/intake").text
    web.post("/api/quarantine/delete", json={"ids": [spared.id]}).raise_for_status()
    assert not list((monitor.settings.spool_dir / "quarantine").iterdir())

    stow(web, Case(tmp_path / "f", "GONE-12", birth_date=date(1990, 1, 1)).files)
    eventually(lambda: len(rows(ledger, StudyRow)) == 2)
    page = web.get("/studies/3/erase").text
    assert (page.count(" checked"), "the birth date differs" in page) == (1, True)


def test_a_stray_is_shown_and_goes_when_its_own_patient_is_erased(monitor, tmp_path):
    web, ledger = monitor.with_token(), monitor.ledger
    host, theirs = Case(tmp_path / "a", "HOST"), Case(tmp_path / "b", "<GONE>")
    stray = dcmread(theirs.files[0])
    stray.StudyInstanceUID, stray.SOPInstanceUID = host.uid, "1.2.3"
    stray.save_as(tmp_path / "stray.dcm")
    for path in (*host.files, tmp_path / "stray.dcm", *theirs.files):
        store_object(ledger, path.read_bytes(), InstanceOrigin("CT", "COREAD"))
    check_study(ledger, 1, None)
    assert "/studies?view=strays" in web.get("/").text
    page = web.get("/studies/1").text
    assert "Dismiss" in page and "&lt;GONE&gt;" in page
    assert "Erase only those" in web.get("/studies/1/erase").text
    seen = {"ids": [1], "revision": re.search(r'name="revision" value="(\d+)', page)[1]}
    stray.SOPInstanceUID = "1.2.4"
    stray.save_as(tmp_path / "stray.dcm")
    store_object(ledger, (tmp_path / "stray.dcm").read_bytes(), InstanceOrigin("CT", "COREAD"))
    check_study(ledger, 1, None)
    assert "has changed" in web.post("/api/studies/dismiss-strays", json=seen).text
    study = web.get("/api/studies/1").json()
    assert study["set_aside"] == {"stray": 2}
    seen["revision"] = study["study"]["revision"]
    web.post("/api/studies/dismiss-strays", json=seen).raise_for_status()
    assert web.get("/api/studies?view=strays").json() == []
    assert web.get("/api/studies/1").json()["set_aside"] == {"dismissed": 2}

    web.post("/api/studies/erase", json={"ids": [2], "confirm": "<GONE>"}).raise_for_status()
    files = [path for path in monitor.settings.data_dir.rglob("*") if path.is_file()]
    assert b"<GONE>" not in b"".join(path.read_bytes() for path in files)
    (study,) = rows(ledger, StudyRow)
    assert study.instance_count == 8
    assert study.size_bytes == sum(row.size_bytes for row in rows(ledger, InstanceRow))


def test_erasing_spares_the_files_of_an_unticked_namesake(monitor, tmp_path):
    web, ledger = monitor.with_token(), monitor.ledger
    born = {"ours": date(1960, 1, 1), "namesake": date(1990, 1, 1)}
    for number, (who, day) in enumerate(born.items(), 1):
        # One damaged file is of a study that is here, and one of a study that is not.
        here, other = (
            Case(tmp_path / f"{who}{n}", "SAME", birth_date=day, year=2010 + 2 * number + n)
            for n in (0, 1)
        )
        for path in (here.files[0], other.files[0]):
            path.write_bytes(path.read_bytes()[:-500])
        stow(web, [*here.files, other.files[0]])
        eventually(lambda n=number: len(rows(ledger, QuarantineRow)) == 2 * n)
    only_files = {"ids": [1], "confirm": "SAME", "keep_studies": True}
    assert "no longer keeps" in web.post("/api/studies/erase", json=only_files).json()["detail"]
    answer = web.post("/api/studies/erase", json={"ids": [1], "confirm": "SAME"}).json()
    assert answer["message"] == "Erased 1 study and 2 quarantined files."
    assert answer["problems"][0].startswith("Kept 2 files")
    kept = [web.get(f"/api/quarantine/{row.id}").content for row in rows(ledger, QuarantineRow)]
    assert [b"19900101" in content for content in kept] == [True, True]
