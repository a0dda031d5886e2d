import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from torch.testing import assert_close

from spkver.scoring.fusion import logistic_fusion, sum_fusion
from spkver.scoring.normalization import inflation, t_norm, z_norm
from spkver.scoring.trials import UnitScores


def test_each_unit_is_measured_against_the_cohorts_same_unit():
    """Phrase 0 has two units, phrase 1 could not be aligned, and phrase 2 has one."""
    sizes = torch.tensor([2, 0, 1])
    cohort = UnitScores(torch.tensor([0.0, 10, 5, 2, 14, 7]), sizes, torch.tensor([0, 1, 2] * 2))
    trials = UnitScores(torch.tensor([9.0, 3, 20]), sizes, torch.tensor([2, 1, 0]))
    expected = torch.tensor([(9 - 6) / 1, np.nan, ((3 - 1) / 1 + (20 - 12) / 2) / 2])
    assert_close(t_norm(trials, cohort).averages().float(), expected, equal_nan=True)


@given(seed=st.integers(0, 999), top=st.sampled_from([None, 3]))
def test_t_norm_and_z_norm_are_standard_scores(seed, top):
    rng = np.random.default_rng(seed)
    cohort, scores, own = rng.normal(size=(7, 4)), rng.normal(size=9), rng.integers(4, size=9)
    best = np.sort(cohort, 0)[-(top or 7) :]
    expected = torch.tensor((scores - best.mean(0)[own]) / best.std(0)[own])
    cohort, scores, own, sizes = (
        torch.tensor(cohort),
        torch.tensor(scores),
        torch.tensor(own),
        torch.ones(4).long(),
    )
    rivals = UnitScores(cohort.flatten(), sizes, torch.arange(4).repeat(7))
    assert_close(t_norm(UnitScores(scores, sizes, own), rivals, top).averages(), expected)
    assert_close(z_norm(scores, own, cohort.T, top), expected)


@pytest.fixture
def development():
    targets = torch.arange(40000) < 8000
    scores = (torch.randn(40000, 2) + targets[:, None] * torch.tensor([2.0, 1.0])).double()
    return scores * torch.tensor([0.1, 30]) + 5, targets


def test_logistic_fusion_agrees_with_scikit_learn(development):
    scores, targets = development
    peer = LogisticRegression(alpha=1e-9, class_weight="balanced", solver="newton-cholesky").fit(
        scores, targets
    )
    np.testing.assert_allclose(
        logistic_fusion(scores, targets)(scores), peer.decision_function(scores), atol=0.03
    )


def test_sum_fusion_weighs_by_impostors_and_calibrates(development):
    scores, targets = development
    fusion = sum_fusion(scores, targets)
    assert_close(fusion.weights, torch.tensor([10, 1 / 30]).double(), rtol=0.02, atol=0)
    ratios = fusion.calibrated(scores, targets)(scores)  # the sum has means 0 and 3, and variance 2
    assert_close(ratios, 1.5 * fusion(scores) - 2.25, atol=0.2, rtol=0.05)


def test_classes_that_lie_apart_get_finite_weights():
    scores = torch.tensor([0.0, 0.1, np.nan, 5, 5.1])[:, None]
    ratios = logistic_fusion(scores, torch.arange(5) > 2)(scores)
    assert -3 < ratios[0] < 0 < ratios[4] < 3
    assert ratios[2].isnan()


@pytest.mark.parametrize("speakers", [5, 8, 40])
def test_a_small_cohorts_inflation_agrees_with_simulation(speakers):
    scores = z_norm(torch.full((40000,), 5.0), torch.arange(40000), torch.randn(40000, speakers))
    assert float(scores.mean()) == pytest.approx(5 * inflation(speakers), rel=0.02)
