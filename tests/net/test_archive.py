import logging

import pytest
from pydicom import dcmread
from pydicom.uid import (
    GrayscaleSoftcopyPresentationStateStorage,
    JPEGLSLossless,
    MRSpectroscopyStorage,
)

from node.config.peer import Peer
from node.errors import NeverWorksError, TryAgainError
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import InstanceRow, OriginRow, QuarantineRow, StudyRow
from node.net.archive import archive_at, archive_for
from node.net.classes import SIEMENS_NON_IMAGE
from node.net.web import archive as web_archive
from node.receive.fetching import fetch
from node.route.retrieval import fetch_missing
from pipelines.regions.readers.classes import PRESENTATION_STATES
from testbed.dcmtk import storescu
from testbed.orthanc import Orthanc
from testbed.ports import free_port
from testbed.recorder import Recorder
from testbed.service import eventually
from tests.support.http import Endpoint
from tests.support.objects import non_images, series, written
from tests.support.parts import new_ledger, receiving, rows

IMAGES = series(5, SeriesDescription="T1 axial")
STUDY, SERIES = IMAGES[0].StudyInstanceUID, IMAGES[0].SeriesInstanceUID
MARK = series(
    1, sop_class=GrayscaleSoftcopyPresentationStateStorage, StudyInstanceUID=STUDY, Modality="PR"
)[0]
ODD_IDS = ("MRN-7351*", "MRN-7351?", "*", "A,B", "A&PatientID=MRN-73519", "Ünal")


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    options = {"DefaultEncoding": "Utf8", "MaximumStorageCacheSize": 0}
    with Orthanc(tmp_path_factory.mktemp("orthanc"), **options) as orthanc:
        orthanc.store(*IMAGES, MARK)
        for odd in ODD_IDS:
            orthanc.store(
                *series(
                    1,
                    SpecificCharacterSet="ISO_IR 192",
                    PatientID=odd,
                    PatientName="Люксембург^Роза",
                    AccessionNumber="OTHER",
                )
            )
        yield orthanc


@pytest.fixture(params=["address", "dicomweb"])
def ledger(request, pacs, tmp_path):
    archive = {"address": getattr(pacs, request.param), "patient_domain": "NORTH"}
    return new_ledger(tmp_path, archive=archive)


def test_finds_studies_series_and_instances(ledger, caplog, monkeypatch):
    monkeypatch.setattr(web_archive, "PAGE_MATCHES", 2)
    caplog.set_level(logging.DEBUG)
    archive = archive_for(ledger.settings)
    archive.echo()
    (study,) = archive.find_studies(patient_id="MRN-73519")
    assert archive.find_studies(accession_number="ACC-55012") == [study]
    assert (study.uid, study.description, set(study.modalities)) == (
        STUDY,
        "MR thigh",
        {"MR", "PR"},
    )
    assert (study.patient.name, study.patient.issuer) == ("Marigold^Quentin", "NORTH")
    assert str(study.patient.birth_date) == "1961-02-03"
    assert str(study.started) == "2024-05-06 07:08:09"
    found = {one.modality: one for one in archive.find_series(STUDY)}
    assert (found["MR"].uid, found["MR"].description) == (SERIES, "T1 axial")
    assert (found["MR"].instance_count, found["PR"].instance_count) == (5, 1)
    assert set(archive.find_instances(STUDY, SERIES)) == {i.SOPInstanceUID for i in IMAGES}
    assert archive.find_studies(patient_id="nobody") == archive.find_series("1.2.3") == []
    assert "MRN-73519" not in caplog.text and "Marigold" not in caplog.text


def test_ids_with_wildcards_and_separators_stay_text(ledger):
    archive = archive_for(ledger.settings)
    for odd in ODD_IDS:
        (study,) = archive.find_studies(patient_id=odd)
        assert (study.patient.id, study.patient.name) == (odd, "Люксембург^Роза")
    assert archive.find_studies(patient_id="MRN-*") == []
    with pytest.raises(NeverWorksError):
        archive.find_studies(patient_id=" ")
    for uid in ("", "*", "..", "1.2/../../system"):
        with pytest.raises(NeverWorksError, match="malformed UID"):
            archive.find_series(uid)


def test_a_fetched_study_is_recorded_but_starts_nothing(ledger):
    archive = archive_for(ledger.settings)
    fetch(ledger, archive, STUDY, SERIES, [image.SOPInstanceUID for image in IMAGES[:2]])
    assert len(rows(ledger, InstanceRow)) == 2
    fetch(ledger, archive, STUDY, SERIES)
    (study,) = rows(ledger, StudyRow)
    assert (study.instance_count, study.pushed, study.route_at) == (5, False, None)
    assert study.issuer == "NORTH" and not rows(ledger, OriginRow)
    (row,) = rows(ledger, InstanceRow, sop_uid=IMAGES[3].SOPInstanceUID)
    assert dcmread(ledger.settings.spool_dir / row.path).PixelData == IMAGES[3].PixelData


def test_a_mark_fetched_for_a_pushed_study_routes_it_at_once(ledger, tmp_path):
    with receiving(ledger) as port:
        storescu(port, written(tmp_path / "images", IMAGES))
    with ledger.write() as tx:
        tx.lock_study(1).route_at = None
    fetch(ledger, archive_for(ledger.settings), STUDY, MARK.SeriesInstanceUID)
    (study,) = rows(ledger, StudyRow)
    assert study.route_at <= ledger.clock() and study.modalities == "MR PR"
    assert len(rows(ledger, OriginRow)) == 1


def test_the_poll_fetches_every_class_of_presentation_state(ledger, pacs):
    (image,) = series(1, PatientID="marked", AccessionNumber="")
    same = {key: image[key].value for key in ("StudyInstanceUID", "PatientID", "AccessionNumber")}
    marks = [series(1, sop_class=one, Modality="PR", **same)[0] for one in PRESENTATION_STATES]
    pacs.store(image, *marks)
    fetch_missing(ledger, archive_for(ledger.settings), image.StudyInstanceUID, {"PR"})
    assert {row.sop_uid for row in rows(ledger, InstanceRow)} == {m.SOPInstanceUID for m in marks}


def test_compressed_images_are_fetched_as_they_are(ledger, pacs):
    (image,) = series(1, side=32, PatientID="compressed", AccessionNumber="")
    image.compress(JPEGLSLossless)
    pacs.store(image)
    fetch(ledger, archive_for(ledger.settings), image.StudyInstanceUID, image.SeriesInstanceUID)
    stored = dcmread(ledger.settings.spool_dir / rows(ledger, InstanceRow)[0].path)
    assert (stored.pixel_array == image.pixel_array).all()


def test_c_get_goes_on_past_what_is_no_image_and_names_what_it_left_out(pacs, tmp_path):
    images = series(6, PatientID="siemens", AccessionNumber="")
    study = {"StudyInstanceUID": images[0].StudyInstanceUID, "PatientID": "siemens"}
    study["AccessionNumber"], private = "", "1.2.826.0.1.3680043.8.498.1"
    pacs.store(
        *non_images(1, SIEMENS_NON_IMAGE, **study),
        *non_images(1, MRSpectroscopyStorage, **study),
        *non_images(1, private, **study),
        *non_images(2, private, SeriesInstanceUID=images[0].SeriesInstanceUID, **study),
        *images,
    )
    ledger = new_ledger(tmp_path, archive={"address": pacs.address, "retrieve": "get"})
    for _ in range(2):
        fetch_missing(ledger, archive_for(ledger.settings), study["StudyInstanceUID"], None)
    assert len(rows(ledger, InstanceRow)) == 8 and not rows(ledger, QuarantineRow)
    (note,) = rows(ledger, EventRow, action="left out")
    assert note.detail.startswith("3 objects") and private in note.detail


def test_an_image_that_the_pacs_cannot_send_is_not_passed_over(pacs, tmp_path):
    (image,) = series(1, PatientID="lost", AccessionNumber="")
    (stored,) = pacs.store(image)
    name = pacs.call("GET", f"/instances/{stored}")["FileUuid"]
    next((pacs.folder / "storage").rglob(name)).unlink()
    ledger = new_ledger(tmp_path, archive={"address": pacs.address, "retrieve": "get"})
    try:
        with pytest.raises(TryAgainError):
            fetch_missing(ledger, archive_for(ledger.settings), image.StudyInstanceUID, None)
    finally:
        pacs.call("DELETE", f"/instances/{stored}")


def test_a_series_that_is_not_there_is_an_error(ledger):
    with pytest.raises((TryAgainError, NeverWorksError)):
        fetch(ledger, archive_for(ledger.settings), STUDY, "1.2.3")
    assert not rows(ledger, StudyRow)


def test_falls_back_to_c_move_where_c_get_is_refused(tmp_path):
    with Orthanc(tmp_path / "orthanc", DicomAlwaysAllowGet=False) as pacs:
        pacs.store(*IMAGES)
        ledger = new_ledger(tmp_path, archive={"address": pacs.address})
        archive = archive_for(ledger.settings)
        with receiving(ledger) as port:
            with pytest.raises((TryAgainError, NeverWorksError), match="where COREAD listens"):
                fetch(ledger, archive, STUDY, SERIES)
            pacs.know("COREAD", port, AllowGet=False)
            fetch(ledger, archive, STUDY, SERIES)
            (study,) = rows(ledger, StudyRow)
            assert (study.instance_count, study.pushed, study.route_at) == (5, False, None)

            pacs.forward("COREAD", pacs.find())
            eventually(lambda: rows(ledger, StudyRow, pushed=True))


@pytest.mark.parametrize("address", ["PACS@127.0.0.1:{}", "http://127.0.0.1:{}/dicom-web"])
def test_a_pacs_that_is_down_is_not_an_empty_one(address, tmp_path):
    ledger = new_ledger(tmp_path, archive={"address": address.format(free_port())})
    with pytest.raises(TryAgainError, match="cannot be reached"):
        archive_for(ledger.settings).find_studies(patient_id="MRN-73519")


def test_a_peer_that_only_stores_never_works(tmp_path):
    with Recorder() as pacs:
        ledger = new_ledger(tmp_path, archive={"address": pacs.address})
        archive = archive_for(ledger.settings)
        with pytest.raises(NeverWorksError, match="does not offer C-FIND"):
            archive.find_series(STUDY)
        with pytest.raises(NeverWorksError, match=r"not offer C-GET.*not offer C-MOVE"):
            fetch(ledger, archive, STUDY, SERIES)


@pytest.mark.parametrize(
    "answer",
    [b"<html>", b'{"a": 1}', b"[" * 100_000, b'[{"0020000E": 1}]', b"[null, [], 5]"],
    ids=len,
)
def test_an_answer_that_makes_no_sense_is_not_an_empty_one(answer):
    with Endpoint(200, answer) as web, pytest.raises(NeverWorksError):
        archive_at(Peer(address=web.url), "COREAD").find_series(STUDY)


def test_a_url_that_is_not_dicomweb_never_works(pacs, tmp_path):
    ledger = new_ledger(tmp_path, archive={"address": f"{pacs.url}/nowhere"})
    with pytest.raises(NeverWorksError, match="HTTP 404") as raised:
        archive_for(ledger.settings).find_studies(patient_id="MRN-73519")
    assert "MRN" not in str(raised.value)
