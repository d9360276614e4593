"""What the encoders need to know besides the findings, and what they give back."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from node.results.kinds import ResultKind

if TYPE_CHECKING:
    from pydicom import Dataset

    from pipelines.imaging.study import Study


@dataclass(frozen=True)
class ResultReference:
    """The kind and UIDs of one object of a result."""

    kind: ResultKind
    sop_class_uid: str
    series_uid: str
    sop_uid: str


@dataclass(frozen=True)
class ResultContext:
    """The study, pipeline, time and earlier result that findings are encoded with."""

    study: Study
    pipeline_name: str
    pipeline_title: str
    pipeline_version: str
    uid_seed: str
    """Every UID derives from it, so it must differ whenever anything else here or found does."""
    created: datetime
    """Local time if naive."""
    replaces: tuple[ResultReference, ...] = ()
    """The objects of the result that this one replaces."""
    replaced_created: datetime | None = None
    """When that result was made, which is how readers tell it from this one."""
    edition: int = 1
    """Counts the results that the study has had from this pipeline."""


@dataclass(frozen=True)
class ResultObject:
    """One DICOM object of a result, with its kind."""

    kind: ResultKind
    dataset: Dataset
    """Ready for `save_as(path)`, in the transfer syntax that its file meta names."""

    @property
    def reference(self) -> ResultReference:
        dataset = self.dataset
        return ResultReference(
            self.kind, dataset.SOPClassUID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID
        )
