"""Reads the headers of a study's annotations, each file once."""

from collections.abc import Callable
from functools import lru_cache

from pydicom import Dataset, uid

from pipelines.errors import InputError
from pipelines.imaging.study import Instance, Study
from pipelines.regions.annotation import Annotation
from pipelines.regions.fields import name_of, reading
from pipelines.regions.readers.classes import MEASUREMENT_REPORTS, PRESENTATION_STATES
from pipelines.regions.readers.mask_file import MaskFile
from pipelines.regions.readers.presentation import read_presentation_state
from pipelines.regions.readers.report import may_hold_marks, read_report
from pipelines.regions.readers.rtstruct import read_structure_set
from pipelines.regions.readers.seg import read_segmentation

LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"

# Each class's reader, and the largest file in MB that it takes.
_READERS: dict[str, tuple[Callable[[Instance, Dataset], Annotation], int]] = {
    uid.SegmentationStorage: (read_segmentation, 512),
    LABEL_MAP_STORAGE: (read_segmentation, 512),
    uid.RTStructureSetStorage: (read_structure_set, 128),
    **dict.fromkeys(PRESENTATION_STATES, (read_presentation_state, 8)),
    **dict.fromkeys(MEASUREMENT_REPORTS, (read_report, 8)),
}


def read_annotations(study: Study) -> dict[Instance, Annotation]:
    """Reads each annotation of a study. A damaged file gives one that holds only its `problem`."""
    known = (item for item in study.annotations if item.sop_class_uid in _READERS)
    files = {instance: instance.path.stat() for instance in known}
    found = {item: _read(item, file.st_size, file.st_mtime_ns) for item, file in files.items()}
    return found | {one: one.annotation() for one in study.annotations if isinstance(one, MaskFile)}


# The router asks for every pipeline, and again whenever the study changes.
@lru_cache(maxsize=64)
def _read(instance: Instance, size_bytes: int, modified_ns: int) -> Annotation:
    reader, limit_mb = _READERS[instance.sop_class_uid]
    try:
        with reading(instance):
            if reader is read_report and not may_hold_marks(instance):
                return Annotation()
            if size_bytes > limit_mb * 1e6:
                raise InputError(f"A {name_of(instance)} is over the limit of {limit_mb} MB")
            return reader(instance, instance.header())
    except InputError as error:
        return Annotation(problem=str(error))
