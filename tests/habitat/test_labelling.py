from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.errors import InputError
from pipelines.habitat.habitats import ENHANCING, FAT, LABELS, NECROTIC, NOVEL, OUTSIDE
from pipelines.habitat.method.edges import settle_edges
from pipelines.habitat.method.labelling import Neighbourhood, label_voxels, log_likelihoods
from pipelines.habitat.method.maps import Maps
from pipelines.habitat.model import NaiveBayes, shipped_model
from pipelines.habitat.settings import HabitatSettings
from pipelines.habitat.training.trainer import HabitatTrainer
from tests.habitat import labelling_script

RULE = NaiveBayes.of(shipped_model())


@pytest.mark.parametrize(
    ("adc", "fat", "enhancement", "label"),
    [
        (0.7, 0.0, 0.25, "enhancing"),
        (1.4, 0.1, 0.55, "enhancing"),
        (0.7, 0.0, 0.15, "non-enhancing"),
        (1.4, 0.1, -0.05, "non-enhancing"),
        (1.9, 0.1, 0.0, "necrotic"),
        (3.1, 0.0, 0.1, "necrotic"),
        (1.8, 0.05, 0.3, "enhancing"),
        (2.6, 0.05, 0.22, "enhancing"),  # viable myxoid tumour
        (np.nan, 0.05, 0.22, "enhancing"),
        (0.0, 0.95, -0.2, "fat"),
        (0.9, 0.65, 0.1, "fat"),
        (np.nan, 0.9, np.nan, "fat"),
        (2.6, 0.5, 0.6, "novel"),
        (1.0, 0.05, -0.5, "novel"),
        (2.8, 0.85, 0.6, "novel"),
        (1.0, 0.42, 0.0, "novel"),
    ],
)
def test_the_rule_names_each_kind_of_tissue(adc, fat, enhancement, label):
    features = Maps(*np.float32([[adc * 1e-3], [fat], [enhancement]])).features()
    assert LABELS[log_likelihoods(RULE, RULE.as_judged(features)).argmax()] == label


@given(st.integers(0, 1000), st.floats(0, 3), st.sampled_from([(4, 2, 2), (4, 0.7, 1), (1, 1, 1)]))
def test_no_single_change_would_raise_the_posterior(seed, weight, spacing_mm):
    """Judged by scikit-learn's likelihoods and SciPy's sums."""
    random = np.random.default_rng(seed)
    inside = random.random((5, 9, 11)) < 0.8
    tissues = random.integers(NOVEL, size=inside.sum())
    features = random.normal(RULE.means[tissues], 2 * RULE.sds[tissues]).T.astype(np.float32)
    neighbours = Neighbourhood.of(spacing_mm, (5, 2, 2))
    labels = label_voxels(RULE, features, inside, neighbours, weight=weight)
    assert ((labels == OUTSIDE) == ~inside).all()
    scores = labelling_script.log_likelihoods(RULE, features)
    scores += weight * labelling_script.support(labels, neighbours)
    assert (scores[np.arange(len(scores)), labels[inside]] > scores.max(axis=1) - 1e-3).all()


def settled(labels, *profiles):
    def spread(row, dtype):
        return np.tile(np.array(row, dtype), (3, 3, 1))

    signals = [spread(profile, np.float32) for profile in profiles]
    return settle_edges(spread(labels, np.uint8), signals, (1, 1, 1), (1, 1, 2.4))[1, 1].tolist()


def test_a_mixture_goes_to_the_tissue_that_fills_most_of_it():
    fat = np.array([0] * 12 + [300, 700] + [1000] * 12)
    labels = [ENHANCING] * 12 + [NOVEL] * 2 + [FAT] * 12
    assert settled(labels, fat, 1000 - fat) == [ENHANCING] * 13 + [FAT] * 13


def test_a_thin_enhancing_rim_is_no_mixture():
    labels = [NECROTIC] * 12 + [ENHANCING] + [OUTSIDE] * 12
    diffusion, post = [1000] * 12 + [600] + [200] * 12, [300] * 12 + [800] + [400] * 12
    assert settled(labels, diffusion, post) == labels


def test_the_rule_cites_its_sources_and_may_be_activated():
    bundle = shipped_model()
    assert sum("PMID" in source.citation for source in bundle.card.sources) == 5
    assert bundle.card.parameters["necrotic"]["adc_1e-3_mm2_s"] == [2.31, 0.51]
    assert HabitatTrainer(HabitatSettings()).why_not_activate(bundle) == []


@pytest.mark.parametrize("sds", [np.zeros((4, 3)), np.ones((3, 3)), np.full((4, 3), np.nan)])
def test_a_malformed_model_is_refused(sds):
    bundle = replace(shipped_model(), arrays={"means": RULE.means, "sds": sds})
    with pytest.raises(InputError, match="four tissues"):
        NaiveBayes.of(bundle)
    assert HabitatTrainer(HabitatSettings()).why_not_activate(bundle)
