"""The contract suite that ships with coread, run on this pipeline."""

from density.pipeline import Density

from pipelines.testing import check_pipeline, check_trainer


def test_the_pipeline_keeps_the_contract(tmp_path):
    check_pipeline(Density(), tmp_path)


def test_the_trainer_keeps_the_contract(tmp_path):
    check_trainer(Density(), tmp_path, cases=8, folds=2)
