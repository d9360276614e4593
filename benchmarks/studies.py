"""A real scanner's CT images as new studies of any length, and the wait until a ledger has one."""

import time
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from itertools import cycle, islice

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from node.ledger.schema.studies import StudyRow
from testbed import DATA
from testbed.service import Service

SOURCE = DATA / "liver-ct" / "HCC_007"
_STUDY, _SERIES, _INSTANCE = (generate_uid(entropy_srcs=[name])[:60] for name in "abc")


def new_uid() -> str:
    return generate_uid().ljust(len(_STUDY), "0")[: len(_STUDY)]


def new_study(count: int, study_uid: str) -> Iterator[bytes]:
    """Files under new UIDs, so that no receiver sees a duplicate. `new_uid` gives `study_uid`."""
    series_uid = new_uid()
    shared = {_STUDY: study_uid, _SERIES: series_uid}
    for header, pixels in islice(cycle(_templates()), count):
        # Values of the same length are swapped in, as encoding each file would take far longer.
        for old, new in (shared | {_INSTANCE: new_uid()}).items():
            header = header.replace(old.encode(), new.encode())
        yield header + pixels


def until_recorded(service: Service, study_uid: str, count: int) -> float:
    """Orthanc has indexed an image when it acknowledges it, so our ledger's lag counts too."""
    start = time.perf_counter()
    while not service.rows(StudyRow, uid=study_uid, instance_count=count):
        if time.perf_counter() > start + 60:
            raise RuntimeError("the ledger lacks images that were acknowledged")
        time.sleep(0.005)
    return time.perf_counter() - start


@cache
def _templates() -> list[tuple[bytes, bytes]]:
    return [_template(dcmread(path)) for path in sorted(SOURCE.iterdir())[:40]]


def _template(image: Dataset) -> tuple[bytes, bytes]:
    image.StudyInstanceUID, image.SeriesInstanceUID = _STUDY, _SERIES
    image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = _INSTANCE
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.save_as(encoded := BytesIO())
    content, size = encoded.getvalue(), len(image.PixelData)
    return content[:-size], content[-size:]
