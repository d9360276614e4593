"""Orthanc, made to obey rejection notes as an IHE IOCM archive does."""

from copy import deepcopy
from io import BytesIO

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian, KeyObjectSelectionDocumentStorage, generate_uid

from testbed.orthanc import Orthanc

REJECTIONS = {
    "113001": "Rejected for Quality Reasons",
    "113037": "Rejected for Patient Safety Reasons",
}


class ObedientPacs(Orthanc):
    """`held` has what a viewer would show, by Orthanc's id, as of the last `obey`."""

    def __init__(self, folder):
        super().__init__(folder, SyncStorageArea=False, TcpNoDelay=True)
        self.held, self.rejected, self.unknown_rejected = {}, set(), set()

    def clear(self):
        super().clear()
        self.held, self.rejected, self.unknown_rejected = {}, set(), set()

    def put(self, datasets):
        """Returns their ids."""
        ids = self.store(*datasets)
        self.held.update(zip(ids, datasets, strict=True))
        return ids

    def remove(self, ids):
        for one in list(ids):
            self.call("DELETE", f"/instances/{one}")
            del self.held[one]

    def obey(self):
        """A rejected object goes, with the note, and is not taken back if it is sent again."""
        new = [one for one in self.call("GET", "/instances") if one not in self.held]
        for one in new:
            self.held[one] = dcmread(BytesIO(self.http.get(f"/instances/{one}/file").content))
        known = {dataset.SOPInstanceUID for dataset in self.held.values()}
        for note in filter(is_rejection_note, self.held.values()):
            named = named_in(note)
            self.unknown_rejected |= named - known - self.rejected
            self.rejected |= named | {note.SOPInstanceUID}
        self.remove(one for one, held in self.held.items() if held.SOPInstanceUID in self.rejected)


def is_rejection_note(dataset):
    is_selection = dataset.SOPClassUID == KeyObjectSelectionDocumentStorage
    return is_selection and dataset.ConceptNameCodeSequence[0].CodeValue in REJECTIONS


def named_in(note):
    return {
        item.ReferencedSOPInstanceUID
        for study in note.CurrentRequestedProcedureEvidenceSequence
        for series in study.ReferencedSeriesSequence
        for item in series.ReferencedSOPSequence
    }


def document_beside(dataset, sop_class, modality, title):
    """An empty structured document in a new series of the same study. `title` is a DCM code."""
    document = Dataset()
    for element in dataset:
        if element.keyword.startswith(("Patient", "Study", "Accession", "SpecificCharacterSet")):
            document.add(deepcopy(element))
    document.file_meta = deepcopy(dataset.file_meta)
    document.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    document.SOPClassUID, document.Modality = sop_class, modality
    document.SOPInstanceUID, document.SeriesInstanceUID = generate_uid(), generate_uid()
    document.ValueType, document.ContinuityOfContent = "CONTAINER", "SEPARATE"
    code, meaning = title
    concept = _item(CodeValue=code, CodingSchemeDesignator="DCM", CodeMeaning=meaning)
    document.ConceptNameCodeSequence = [concept]
    return document


def rejection_note(datasets, code):
    """For objects of one series."""
    first = datasets[0]
    note = document_beside(first, KeyObjectSelectionDocumentStorage, "KO", (code, REJECTIONS[code]))
    references = [
        _item(ReferencedSOPClassUID=one.SOPClassUID, ReferencedSOPInstanceUID=one.SOPInstanceUID)
        for one in datasets
    ]
    series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ReferencedSOPSequence=references)
    study = _item(StudyInstanceUID=first.StudyInstanceUID, ReferencedSeriesSequence=[series])
    note.CurrentRequestedProcedureEvidenceSequence = [study]
    kind = "IMAGE" if "Rows" in first else "COMPOSITE"
    note.ContentSequence = [
        _item(RelationshipType="CONTAINS", ValueType=kind, ReferencedSOPSequence=[reference])
        for reference in references
    ]
    return note


def _item(**attributes):
    item = Dataset()
    item.update(attributes)
    return item
