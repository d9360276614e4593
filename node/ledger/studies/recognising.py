"""Tells an object that came again in another encoding from one whose content changed.

The first copy's digest goes on naming the content, so a job's key does not change with a copy.
Only objects that came twice are read for this, and not by the receiver.
"""

import errno
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from sqlalchemy import select

from node.ledger.database import Ledger
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.studies import InstanceRow
from node.ledger.studies.copies import copies_of, delete_spare_files, restore_originals
from node.logs import log
from node.spool.files import Spool
from pipelines.imaging.fingerprints import Fingerprint, read_fingerprint


def recognise_copies(ledger: Ledger, study_id: int, *, every_object: bool = False) -> None:
    """Compare what has come again, and delete the files that it replaced.

    `every_object` notes the content of the others too, as their files are about to go.
    """
    spool = Spool(ledger.settings.spool_dir)
    with ledger.read() as tx:
        # In this order, a row that is replaced between the two queries is among the copies.
        held = tx.scalars(select(InstanceRow).filter_by(study_id=study_id)).all()
        copies = list(copies_of(tx, study_id))
    paths = {one.digest: one.path for one in copies if one.path}
    repeated, noted = {copy.sop_uid for copy in copies}, {copy.digest for copy in copies}
    for row in held:
        if row.digest not in noted and (every_object or row.sop_uid in repeated):
            paths[row.digest] = row.path
            same = {name: getattr(row, name) for name in ("sop_uid", "digest", "size_bytes")}
            copies.append(CopyRow(study_id=study_id, **same))
    earlier: dict[str, list[CopyRow]] = defaultdict(list)
    compared = []
    for copy in copies:
        if copy.known_as is None:
            _compare(copy, spool.path(paths[copy.digest]), earlier[copy.sop_uid])
            compared += [copy, *_degrade(earlier[copy.sop_uid], copy)]
        earlier[copy.sop_uid].append(copy)
    with ledger.write() as tx:
        if (study := tx.lock_study(study_id)) is None:
            return
        stored = {copy.id: copy for copy in copies_of(tx, study_id)}
        noted = {copy.digest for copy in stored.values()}  # another process may have been quicker
        for copy in compared:
            if copy.id is None and copy.digest not in noted:
                tx.add(copy)
            elif (kept := stored.get(copy.id)) and (copy.fingerprint or not kept.known_as):
                kept.known_as, kept.is_degraded = copy.known_as, copy.is_degraded
                kept.fingerprint = copy.fingerprint
        restore_originals(tx, spool, study)
    with ledger.write() as tx:  # no file goes before what was learnt from it has committed
        if study := tx.lock_study(study_id):
            delete_spare_files(tx, spool, study)


def _compare(copy: CopyRow, path: Path, earlier: Sequence[CopyRow]) -> None:
    copy.known_as, copy.is_degraded = copy.digest, False
    twin = next((one for one in earlier if one.digest == copy.digest), None)
    if twin:
        copy.known_as, copy.is_degraded = twin.known_as, twin.is_degraded
        copy.fingerprint = twin.fingerprint
        return
    try:
        found = read_fingerprint(path)
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT):
            raise  # a failing disk is no fact about the object
        log.info("Study %d: a copy cannot be read: %s", copy.study_id, type(error).__name__)
        return
    copy.fingerprint = asdict(found)
    known = [(one, Fingerprint(**one.fingerprint)) for one in earlier[::-1] if one.fingerprint]
    if same := next((one for one, its in known if found.is_same(its)), None):
        copy.known_as, copy.is_degraded = same.known_as, same.is_degraded
    elif original := next((one for one, its in known if found.is_lossy_copy_of(its)), None):
        copy.known_as, copy.is_degraded = original.known_as, True


def _degrade(earlier: Sequence[CopyRow], original: CopyRow) -> list[CopyRow]:
    """Lossy copies that came before their original must not replace it if they come again."""
    if original.fingerprint is None or original.known_as != original.digest:
        return []
    its = Fingerprint(**original.fingerprint)
    known = ((one, Fingerprint(**one.fingerprint)) for one in earlier if one.fingerprint)
    lossy = [one for one, found in known if found.is_lossy_copy_of(its) and not found.is_same(its)]
    for copy in lossy:
        copy.known_as, copy.is_degraded = original.known_as, True
    return lossy
