"""Reads files and folders into studies, from headers alone."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from stat import S_ISDIR

from pipelines.errors import InputError
from pipelines.imaging.classify.contrast import with_contrast
from pipelines.imaging.classify.overrides import KindOverride
from pipelines.imaging.copies import COPY, LOSSY_COPY, without_copies
from pipelines.imaging.identity import mixed_patients
from pipelines.imaging.objects import DicomObject, ObjectRole, read_object
from pipelines.imaging.refiling import OTHER_PATIENT, refile_outlines
from pipelines.imaging.stacks.splitting import grouped
from pipelines.imaging.stacks.stacking import SeriesStacker
from pipelines.imaging.study import Instance, Skipped, Study

Paths = Iterable[str | os.PathLike[str]]

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


@dataclass(frozen=True)
class Reading:
    """The studies found in some files, and the files that belong to none."""

    studies: list[Study]
    """Oldest first."""
    strays: tuple[Skipped, ...]
    """Files that belong to none of them: not DICOM, or damaged before the study's UID."""
    results: tuple[Path, ...]
    """coread's own results, which no study includes."""


def read_files(paths: Paths, *, overrides: Sequence[KindOverride] = ()) -> Reading:
    """Reads files and folders, searched recursively, and accounts for every file."""
    objects = [read_object(path) for path in find_files(paths)]
    refile_outlines(objects)
    return _reading(objects, overrides)


def _reading(objects: list[DicomObject], overrides: Sequence[KindOverride]) -> Reading:
    results = tuple(item.path for item in objects if item.role is ObjectRole.RESULT)
    studies, strays = [], []
    for same in grouped(
        (o for o in objects if o.role is not ObjectRole.RESULT), lambda o: o.study_uid
    ):
        if any(item.instance for item in same):
            studies.append(_study(same, overrides))
        else:
            strays += same
    studies.sort(key=lambda study: (study.started or datetime.min, study.uid))
    return Reading(studies, tuple(_skipped(strays)), results)


def read_studies(paths: Paths, *, overrides: Sequence[KindOverride] = ()) -> list[Study]:
    """The studies of `read_files`. Raises InputError, with the reasons, if there is none."""
    return _with_studies(read_files(paths, overrides=overrides)).studies


def read_study(
    files: Paths, *, overrides: Sequence[KindOverride] = (), beside: Paths = ()
) -> Study:
    """The one study in `files`; those that cannot be read are among its `skipped`.

    `beside` are files of other studies, of which the outlines drawn on this one are taken.
    """
    own, others = ([read_object(path) for path in find_files(paths)] for paths in (files, beside))
    refile_outlines(own + others)
    uids = {item.study_uid for item in own}
    own += [item for item in others if item.instance and item.study_uid in uids]
    reading = _with_studies(_reading(own, overrides))
    if len(reading.studies) > 1:
        if any(item.reason == OTHER_PATIENT for item in own):
            raise InputError(OTHER_PATIENT)
        raise InputError(f"Expected one study, but the files hold {len(reading.studies)}")
    (study,) = reading.studies
    return replace(study, skipped=study.skipped + reading.strays)


def _with_studies(reading: Reading) -> Reading:
    if reading.studies:
        return reading
    reasons = [f"{item.reason} ({len(item.paths)})" for item in reading.strays[:5]]
    if reading.results:
        reasons.append(f"coread's own results ({len(reading.results)})")
    raise InputError(f"No DICOM study was found. {'; '.join(reasons) or 'There are no files'}")


def find_files(paths: Paths) -> Iterator[Path]:
    """Each file once, in a fixed order. Links are followed, but not round a loop."""
    seen: set[str] = set()
    for named in paths:
        path = named if isinstance(named, Path) else Path(named)
        if not S_ISDIR(path.stat().st_mode):  # A path that the caller named must exist.
            if (name := str(path.absolute())) not in seen:
                seen.add(name)
                yield path
            continue
        closed: list[OSError] = []
        for folder, subfolders, names in os.walk(path, onerror=closed.append, followlinks=True):
            real = os.path.realpath(folder)
            subfolders[:] = [] if real in seen else sorted(subfolders)
            if real not in seen:
                seen.add(real)
                parent = Path(folder)
                yield from (parent / name for name in sorted(names))
        yield from (Path(error.filename) for error in closed)  # Reading gives the reason.


def _study(objects: list[DicomObject], overrides: Sequence[KindOverride]) -> Study:
    readable = [item for item in objects if item.instance]
    images = [item for item in readable if item.role in (ObjectRole.IMAGE, ObjectRole.PHOTOGRAPH)]
    kept = without_copies(readable)
    skipped, stacks = list(_skipped(objects)), []
    for series in grouped((item for item in kept if item.slices), lambda item: item.series_uid):
        slices = [one for item in series for one in item.slices]
        stacker = SeriesStacker(series[0].series_uid, slices, overrides)
        stacks += stacker.stacks
        skipped += stacker.skipped
    stacks.sort(key=lambda pair: (pair[0].series_number or 0, pair[0].series_uid))

    def instances(*roles: ObjectRole) -> tuple[Instance, ...]:
        return tuple(item.instance for item in kept if item.instance and item.role in roles)

    # The scanner's word counts before a viewer's or a screenshot's.
    scanned = [item for item in images if not item.reason] or readable
    visits = Counter(item.visit for item in scanned if item.visit)
    ((visit, _),) = visits.most_common(1)
    return Study(
        uid=readable[0].study_uid,
        patient=visit.patient,
        started=visit.started,
        description=visit.description,
        accession_number=visit.accession_number,
        instances=instances(*ObjectRole),
        stacks=tuple(with_contrast(stacks)),
        annotations=instances(ObjectRole.ANNOTATION),
        photographs=instances(ObjectRole.PHOTOGRAPH),
        skipped=tuple(skipped),
        is_phantom=all(item.is_phantom for item in images or readable),
        holds_phantom=any(item.is_phantom for item in readable),
        conflict=mixed_patients({item.visit for item in readable if item.visit}, visits),
    )


def _skipped(objects: Iterable[DicomObject]) -> Iterator[Skipped]:
    useless = (item for item in objects if item.reason)
    for same in grouped(useless, lambda item: (item.series_uid, item.reason)):
        paths, first = tuple(item.path for item in same), same[0]
        yield Skipped(paths, first.reason, first.series_uid, is_loss=_is_loss(first))


def _is_loss(item: DicomObject) -> bool:
    """A damaged file of a known series, or a scanner's image."""
    if item.instance is None:
        return bool(item.series_uid)
    return (
        item.role is ObjectRole.IMAGE
        and item.instance.modality in ("CT", "MR")
        and not item.instance.sop_class_uid.startswith(_SECONDARY_CAPTURE)
        and item.reason not in (COPY, LOSSY_COPY)
    )
