"""One report in another SR class, for destinations that refuse Comprehensive 3D SR."""

from __future__ import annotations

from copy import deepcopy

from pydicom import Dataset
from pydicom.uid import Comprehensive3DSRStorage, ComprehensiveSRStorage, EnhancedSRStorage

from pipelines.dicom.writing import add_file_meta
from pipelines.identity import result_uid

SR_CLASSES = (Comprehensive3DSRStorage, ComprehensiveSRStorage, EnhancedSRStorage)
"""In the order to try them."""


def as_sr_class(dataset: Dataset, sop_class_uid: str = Comprehensive3DSRStorage) -> Dataset:
    """Copy a report into another class, under a UID of its own.

    A replaced report is named as the same destination got it: in this class too.
    """
    if dataset.SOPClassUID == sop_class_uid:
        return dataset
    if dataset.SOPClassUID != Comprehensive3DSRStorage or sop_class_uid not in SR_CLASSES:
        raise ValueError(f"Cannot turn class {dataset.SOPClassUID} into {sop_class_uid}")
    copy = deepcopy(Dataset(dataset))
    # Unless it knows that the encoding stays, pydicom parses and rewrites the whole content.
    implicit_vr, little_endian = dataset.original_encoding
    copy.set_original_encoding(implicit_vr, little_endian, dataset.original_character_set)
    copy.SOPClassUID = sop_class_uid
    copy.SOPInstanceUID = result_uid(dataset.SOPInstanceUID, sop_class_uid)
    for study in copy.get("PredecessorDocumentsSequence", ()):
        for series in study.ReferencedSeriesSequence:
            for earlier in series.ReferencedSOPSequence:
                if earlier.ReferencedSOPClassUID == Comprehensive3DSRStorage:
                    earlier.ReferencedSOPClassUID = sop_class_uid
                    earlier.ReferencedSOPInstanceUID = result_uid(
                        earlier.ReferencedSOPInstanceUID, sop_class_uid
                    )
    add_file_meta(copy)
    return copy
