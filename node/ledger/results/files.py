"""Result objects in the spool. They are on disk before the ledger names them."""

from collections.abc import Iterable
from copy import deepcopy
from io import BytesIO

from pydicom import Dataset, dcmread
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_file_meta_info
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian
from zlib_ng import zlib_ng

from node.config import Settings
from node.ledger.schema.jobs import ResultRow
from node.results.context import ResultObject
from node.spool.files import Spool, write_durably

_DEFLATED_FROM_BYTES = 200_000
"""A SEG holds whole slices, which are nearly blank and deflate to a hundredth."""
_PREFIX_BYTES = 132
_META_LENGTH = slice(140, 144)
"""The value of File Meta Information Group Length (PS3.10 7.1)."""


def store_results(
    settings: Settings, job_id: int, study_uid: str, objects: Iterable[ResultObject]
) -> list[ResultRow]:
    """Write the files, and return their rows for the caller to commit."""
    spool = Spool(settings.spool_dir)
    rows: list[ResultRow] = []
    for result in objects:
        reference = result.reference
        path = spool.study_dir(study_uid) / "results" / f"{reference.sop_uid}.dcm"
        try:
            write_durably(path, _encoded(result.dataset))
        except OSError:
            discard_results(settings, rows)  # or each attempt would fill a full disk further
            raise
        rows.append(
            ResultRow(
                job_id=job_id,
                kind=reference.kind,
                sop_class_uid=str(reference.sop_class_uid),
                series_uid=str(reference.series_uid),
                sop_uid=str(reference.sop_uid),
                path=spool.relative(path),
            )
        )
    return rows


def _encoded(dataset: Dataset) -> bytes:
    """A small object stays in the syntax that every reader knows."""
    dataset.save_as(encoded := BytesIO(), enforce_file_format=True)
    if (
        encoded.tell() <= _DEFLATED_FROM_BYTES
        or dataset.file_meta.TransferSyntaxUID != ExplicitVRLittleEndian
    ):
        return encoded.getvalue()
    # Saving it again in the deflated syntax would encode every attribute twice (PS3.5 A.5).
    meta = deepcopy(dataset.file_meta)
    meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    whole = encoded.getbuffer()
    meta_bytes = int.from_bytes(whole[_META_LENGTH], "little")
    body = zlib_ng.compress(whole[_META_LENGTH.stop + meta_bytes :], wbits=-zlib_ng.MAX_WBITS)
    head = DicomBytesIO()
    write_file_meta_info(head, meta)
    return b"".join([whole[:_PREFIX_BYTES], head.getvalue(), body, b"\0" * (len(body) % 2)])


def discard_results(settings: Settings, rows: Iterable[ResultRow]) -> None:
    """Remove the files of rows that were never committed."""
    for row in rows:
        (settings.spool_dir / row.path).unlink(missing_ok=True)


def read_headers(settings: Settings, rows: Iterable[ResultRow]) -> list[Dataset]:
    """Read stored result objects without their pixels."""
    return [dcmread(settings.spool_dir / row.path, stop_before_pixels=True) for row in rows]
