"""The look at a report's bytes that spares parsing one with no mark in it."""

import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian, EnhancedSRStorage, ExplicitVRLittleEndian

from pipelines.imaging.reading import read_study
from pipelines.regions.asks import asked_pipelines
from pipelines.regions.readers.report import may_hold_marks
from tests.support.objects import series, written


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, DeflatedExplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("title", "asked"), [("CoRead: liver", {"liver"}), ("coread-phantom", set())]
)
def test_only_the_dataset_can_ask(syntax, title, asked, tmp_path):
    (report,) = series(1, sop_class=EnhancedSRStorage, Modality="SR", SeriesDescription=title)
    report.file_meta.TransferSyntaxUID = syntax
    report.file_meta.ReceivingApplicationEntityTitle = "COREAD_SKIN"
    study = read_study([written(tmp_path, [report])])
    assert may_hold_marks(*study.annotations) == bool(asked)
    assert asked_pipelines(study) == asked
