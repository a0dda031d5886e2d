import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_curve

from spkver.evaluation.confidence import Key, compare, interval
from spkver.evaluation.identification import identification
from spkver.evaluation.metrics import summary


def test_equal_scores_give_fifty_percent():
    found = summary(torch.zeros(10), torch.arange(10) < 3)
    assert (found["eer"], found["min_dcf"]) == (50, 1)
    assert found["cllr"] == pytest.approx(1) == found["min_cllr"]


@given(seed=st.integers(0, 999))
def test_tied_scores_in_any_order_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    targets = rng.permutation(300) < 60
    scores = (rng.normal(size=300) + 1.5 * targets).round(1)
    found = summary(torch.tensor(scores), torch.tensor(targets))
    accepts, hits, _ = roc_curve(targets, scores)
    assert found["eer"] == pytest.approx(
        100 * brentq(lambda x: 1 - x - np.interp(x, accepts, hits), 0, 1), abs=1e-6
    )
    assert found["fr_at_1_fa"] == pytest.approx(100 * (1 - np.interp(0.01, accepts, hits)))
    assert found["min_dcf"] == pytest.approx((1 - hits + 9.9 * accepts).min())
    weights = np.where(targets, 1 / 60, 1 / 240)
    chances = IsotonicRegression().fit_transform(scores, targets, sample_weight=weights)
    assert found["min_cllr"] == pytest.approx(
        -weights @ np.log2(np.where(targets, chances, 1 - chances)) / 2
    )


def population(rng, speakers=30):
    """Speakers differ in how well they score, so their trials go together. The EER is 15.9%."""
    claimed, real = np.indices((speakers, speakers)).reshape(2, -1)
    own = np.arange(speakers).repeat(20)
    claimed, real = np.r_[claimed, own], np.r_[real, own]
    targets = claimed == real
    scores = (
        2 * targets
        + 0.6 * rng.normal(size=(2, speakers))[1 * targets, claimed]
        + 0.8 * rng.normal(size=len(real))
    )
    return torch.tensor(scores), Key(torch.tensor(targets), torch.tensor(np.c_[claimed, real]))


def test_intervals_cover_the_true_rate():
    rng = np.random.default_rng(0)
    bounds = np.array([interval(*population(rng)) for _ in range(60)])
    assert ((bounds[:, 0] < 100 * norm.sf(1)) & (100 * norm.sf(1) < bounds[:, 1])).mean() >= 0.88
    assert np.diff(bounds).mean() < 12


def test_a_paired_test_sees_a_gain_that_overlapping_intervals_hide():
    scores, key = population(np.random.default_rng(0))
    better = scores + 0.3 * key.targets
    assert interval(better, key)[1] > interval(scores, key)[0]
    difference = compare(better, scores, key)
    assert difference.low < difference.points < difference.high < 0
    assert difference.p_value < 0.05 < compare(scores, 2 * scores, key).p_value


def test_identification_worked_out():
    scores = torch.tensor([[9.0, 1, 0], [5, 4, 0], [2, 2, 2], [0, 1, 8], [3, 0, 0]])
    found = identification(scores, torch.tensor([0, 1, 2, 2, -1]))
    assert found == {"closed_set_error": 50, "mean_rank": 7 / 4, "open_set_eer": 50}
