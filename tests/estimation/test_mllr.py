import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from torch.testing import assert_close

from benchmarks import planted
from spkver.estimation.mllr import estimate_mllr
from spkver.estimation.mllr_plans import plan_transforms
from spkver.estimation.regression_tree import RegressionTree, build_tree
from spkver.estimation.statistics import Statistics
from spkver.frontend.features import Features
from spkver.models.background import Background
from spkver.recognition.emissions import emit
from spkver.recognition.phrases import Phrases
from spkver.settings import Settings
from spkver.systems.methods import Method


def exact_statistics(means, counts):
    """Of data that lies exactly on these means."""
    counts, one = counts.double(), torch.ones(len(counts))
    sums = counts[..., None] * means
    return Statistics(counts, sums, sums * means, counts.sum(2), one, one)


def test_the_tree_of_figure_13():
    """Nodes 1 to 7 of the figure are 0 to 6 here. Only 1 to 4 have enough data."""
    model = planted.random_hmm(4, 2)
    tree = RegressionTree((-1, 0, 0, 1, 1, 2, 2), torch.arange(3, 7).expand(60, 4))
    counts = torch.tensor([1200.0, 300, 600, 600]).expand(1, 60, 4) / 60
    plan = plan_transforms(exact_statistics(model.means, counts), tree, min_frames=1000)
    taken = {
        f"C{leaf + 1}": f"W{node + 1}"
        for leaf, node in zip(tree.leaves, plan.sources[0], strict=True)
    }
    assert taken == {"C4": "W4", "C5": "W2", "C6": "W3", "C7": "W3"}
    assert plan.estimated.tolist() == [[3, 0, 0, 0]]


@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(["full", "block", "diagonal", "bias"]),
    classes=st.sampled_from([1, 2, 4]),
)
def test_planted_transforms_are_recovered(seed, kind, classes):
    torch.manual_seed(seed)
    model = planted.random_hmm(4, 4, seed)
    tree = build_tree(model, classes)
    free = {
        "full": torch.ones(4, 4),
        "block": torch.block_diag(*torch.ones(2, 2, 2)),
        "diagonal": torch.eye(4),
        "bias": 0,
    }[kind]
    linear, bias = (
        torch.eye(4) + free * torch.randn(3, classes, 4, 4) / 4,
        torch.randn(3, classes, 4, 1),
    )
    means = (linear[:, tree.classes] @ model.means[..., None] + bias[:, tree.classes])[..., 0]
    statistics = exact_statistics(means, 200 + 100 * torch.rand(means.shape[:3]))
    plan = plan_transforms(statistics, tree, kind, blocks=2)
    mllr = estimate_mllr(model, statistics, plan, 0.0)
    assert_close(mllr.matrices.float(), torch.cat([bias, linear], 3), atol=1e-3, rtol=0)
    assert_close(mllr(model).means, means, atol=1e-3, rtol=0)


def test_each_speaker_backs_off_to_what_its_data_supports():
    model = planted.random_hmm(2, 12)
    counts = torch.tensor([5000.0, 980, 200, 20, 0])[:, None, None].expand(-1, 60, 2) / 120
    statistics = exact_statistics(model.means + 1, counts)
    plan = plan_transforms(
        statistics, build_tree(model, 2), min_frames=1000, prior_frames=0, blocks=3
    )
    assert plan.estimated.tolist() == [
        [2, 0, 0, 0],
        [0, 1, 0, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
        [0] * 4,
    ]
    moved = estimate_mllr(model, statistics, plan, 0.0)(model).means - model.means
    assert_close(
        moved,
        torch.tensor([1.0, 1, 1, 1, 0])[:, None, None, None].expand_as(moved),
        atol=1e-3,
        rtol=0,
    )


def test_the_first_split_can_part_silence():
    classes = build_tree(planted.random_hmm(8, 3), 4, apart=[0, 1, 2]).classes
    assert len(classes.unique()) == 4
    assert not torch.isin(classes[:3], classes[3:]).any()


MATRIX = torch.tensor([[1.2, 0.2, 0], [-0.1, 0.8, 0.1], [0.15, 0, 1.1]])


def enrolled(distort, **changes):
    """A model of well parted states, adapted to its own speech after `distort(means, noise)`."""
    model = planted.random_hmm(1, 3)
    model = model.replace(variances=torch.full_like(model.variances, 0.1))
    said, still = (
        planted.speak(own, [0] * 60)
        for own in (model, model.replace(variances=0 * model.variances))
    )
    pairs = zip(said.features.shards, still.features.shards, strict=True)
    phrases = Phrases(Features.of(distort(mean, x - mean) for x, mean in pairs), said.prompts)
    options = Settings().updated({"adaptation.prior_frames": 0, "adaptation.classes": 1, **changes})
    system = Method.of(options).system.with_background(Background(model, planted.UNITS, []))
    return model, system.enroll(phrases, torch.zeros(60, dtype=torch.long)).models, phrases


def test_constrained_mllr_undoes_a_planted_map_of_the_frames():
    _, models, _ = enrolled(lambda mean, noise: (mean + noise) @ MATRIX.T + 0.2, system="hmm_fmllr")
    bias, linear = models.matrices[0, 0, :, 0], models.matrices[0, 0, :, 1:]
    assert_close(linear @ MATRIX, torch.eye(3), atol=0.03, rtol=0)
    assert_close(linear.sum(1) * 0.2 + bias, torch.zeros(3), atol=0.03, rtol=0)


def test_planted_variance_scales_are_recovered():
    scales = torch.tensor([0.5, 1.0, 1.5])
    model, models, _ = enrolled(
        lambda mean, noise: mean + 0.1 + noise * scales, **{"adaptation.variances": "scale"}
    )
    assert_close(models.variances, model.variances * scales**2, atol=0, rtol=0.05)


@pytest.mark.parametrize("classes", [1, 2])
def test_covariances_turn_while_the_means_stay(classes):
    changes = {"adaptation.variances": "covariance", "adaptation.classes": classes}
    model, models, phrases = enrolled(lambda mean, noise: mean + noise @ MATRIX.T, **changes)
    undone = models.matrices[0, models.classes[0, :, 0].long(), :, 1:].inverse()
    means = (undone @ models.means[0, :, 0, :, None])[..., 0]
    covariances = 0.1 * undone @ undone.mT
    assert_close(means, model.means[0, :, 0], atol=0.05, rtol=0)
    assert_close(covariances, (0.1 * MATRIX @ MATRIX.T).expand(60, 3, 3), atol=0.01, rtol=0)

    frames, pdfs = phrases.frames([0]), torch.arange(60)[None]
    found, _ = emit(models, frames, torch.tensor([0]), pdfs, 0 * pdfs, 0 * pdfs + 1)
    pairs = zip(means, covariances, strict=True)
    expected = [multivariate_normal.logpdf(frames.features[0], *own) for own in pairs]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
