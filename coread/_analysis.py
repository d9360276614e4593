"""`coread.analyze`."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from coread._result import Result
from coread._shared import StrPath, settings_of
from node.analysis.offline import analyses_of, check_choice, omissions
from node.analysis.rules import wanted_pipelines, why_unwanted
from pipelines.errors import InputError
from pipelines.imaging.reading import read_files
from pipelines.learning.bundle import Bundle, load_bundle


def analyze(
    paths: StrPath | Iterable[StrPath],
    pipeline: str | None = None,
    *,
    model: Bundle | StrPath | None = None,
    config: StrPath | None = None,
    data_dir: StrPath | None = None,
) -> list[Result]:
    """Analyse DICOM files and folders as the service would, and return the results, latest first.

    `pipeline` asks for that analysis; without it the routing rules decide. `model` takes the place
    of the active one. Nothing is written, and each file or study that is left out gives a warning.
    """
    settings = settings_of(config, data_dir)
    bundle = model if model is None or isinstance(model, Bundle) else load_bundle(Path(model))
    check_choice(pipeline, bundle)
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    reading = read_files(listed, overrides=settings.series_kinds)
    for omission in omissions(reading):
        warnings.warn(omission, stacklevel=2)
    if not reading.studies:
        raise InputError("No DICOM study was found")
    for study in reading.studies:
        if not pipeline and not wanted_pipelines(settings, study):
            reason = why_unwanted(settings, study)
            warnings.warn(f"{reason} Use pipeline= to ask for one.", stacklevel=2)
    analyses = analyses_of(settings, reading.studies, pipeline=pipeline, model=bundle)
    return list(map(Result.of, analyses))
