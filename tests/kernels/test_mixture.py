from contextlib import nullcontext

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from torch.testing import assert_close

from spkver import kernels
from spkver.kernels import Runs, reference, whole_moments
from spkver.models.gmm import Gmm

shapes = given(
    seed=st.integers(0, 10**6),
    mixtures=st.sampled_from([1, 2, 5, 17, 70]),
    dim=st.sampled_from([1, 3, 39, 70]),
    shared=st.booleans(),
)


def cases(test):
    return settings(max_examples=12)(shapes(test))


def random_case(seed, mixtures, dim, shared):
    """Two speakers and three pdfs far from the origin, some Gaussians unused, some runs empty."""
    rng, shape = np.random.default_rng(seed), (1 if shared else 2, 3, mixtures)
    log_weights = np.log(rng.dirichlet(np.ones(mixtures), shape[:2]))
    log_weights[:, 1, (mixtures + 1) // 2 :] = -np.inf
    means = 50 + rng.normal(size=(2, 3, mixtures, dim)) / 2
    model = Gmm(log_weights, means, rng.uniform(0.3, 2, (*shape, dim)))
    features = torch.tensor(50 + rng.normal(size=(200, dim))).float()
    columns = rng.integers(0, [2, 3, 50, 1], (6, 4))
    columns[:, 3] = rng.choice([0, 1, 7, 64, 150], 6)
    cells = [(s, p, f + i) for s, p, f, length in columns for i in range(length)]
    return model, features, Runs.of(*torch.tensor(columns).T), cells


def log_densities(model, features, speaker, pdf, frame):
    log_weights, means, variances = (
        own[speaker % len(own), pdf].double().numpy()
        for own in (model.log_weights, model.means, model.variances)
    )
    return log_weights + norm.logpdf(features[frame].numpy(), means, variances**0.5).sum(1)


@cases
def test_log_likelihoods_agree_with_scipy(backend, seed, mixtures, dim, shared):
    model, features, runs, cells = random_case(seed, mixtures, dim, shared)
    expected = torch.tensor([logsumexp(log_densities(model, features, *cell)) for cell in cells])
    found = backend.log_likelihoods(model.gaussians(), features, runs)
    assert_close(found, expected.float(), atol=3e-4, rtol=1e-5)


@cases
def test_moments_are_posterior_weighted_sums(backend, seed, mixtures, dim, shared):
    model, features, runs, cells = random_case(seed, mixtures, dim, shared)
    occupancies = torch.rand(runs.cells) * (torch.rand(runs.cells) < 0.7)
    expected = np.zeros((3, 2, 3, mixtures, dim))
    for (speaker, pdf, frame), occupancy in zip(cells, occupancies.tolist(), strict=True):
        shares = occupancy * softmax(log_densities(model, features, speaker, pdf, frame))
        powers = features[frame].double().numpy() ** np.arange(3)[:, None, None]
        expected[:, speaker, pdf] += shares[:, None] * powers

    emissions = backend.log_likelihoods(model.gaussians(), features, runs)
    found = backend.moments(model.gaussians(), features, runs, emissions, occupancies, 2)
    np.testing.assert_allclose(found.counts, expected[0, ..., 0], atol=1e-5, rtol=1e-3)
    np.testing.assert_allclose(found.sums, expected[1], atol=1e-3, rtol=1e-3)
    np.testing.assert_allclose(found.squares, expected[2], atol=1e-1, rtol=1e-3)


@cases
def test_one_pass_gives_the_references_two(seed, mixtures, dim, shared):
    model, features, runs, _ = random_case(seed, mixtures, dim, shared)
    operands = model.gaussians(), features, runs
    emissions = reference.log_likelihoods(*operands)
    expected = reference.moments(*operands, emissions, torch.ones_like(emissions), 2)
    assert_close(whole_moments(*operands, 2), (emissions, expected), atol=0.01, rtol=1e-3)


@cases
def test_adapted_means_agree_with_scipy(seed, mixtures, dim, shared):
    """Unless `shared`, by the plain kernels."""
    model, features, runs, cells = random_case(seed, mixtures, dim, shared=True)
    background = model.replace(means=model.means[:1] + torch.randn_like(model.means[:1]))
    expected = [
        [logsumexp(log_densities(model, features, speaker, *cell[1:])) for cell in cells]
        for speaker in range(2)
    ]
    with nullcontext() if shared else kernels.uncompiled():
        found = kernels.adapted_log_likelihoods(background.gaussians(), model.means, features, runs)
    np.testing.assert_allclose(found, expected, atol=5e-4, rtol=1e-5)


def test_variances_of_far_apart_gaussians_are_exact():
    means = torch.tensor([[0.0], [3e3]])
    frames = (means + torch.randn(3000, 2, 1)).flatten(0, 1)
    fitted = Gmm(torch.full((2,), 0.5).log(), means, torch.ones(2, 1)).refit(frames, 1, 0, 0)
    assert_close(fitted.variances, frames.view(-1, 2, 1).var(0, correction=0), atol=0.01, rtol=0)


def test_dense_log_likelihoods_are_by_speaker_frame_and_pdf():
    model, *_ = random_case(0, 5, 3, shared=False)
    features = 50 + torch.randn(1100, 3)
    table = model(features)
    assert table.shape == (2, 1100, 3)
    for speaker, pdf, frame in [(0, 0, 0), (1, 2, 511), (1, 1, 512), (0, 2, 1099)]:
        expected = logsumexp(log_densities(model, features, speaker, pdf, frame))
        assert abs(table[speaker, frame, pdf] - expected) < 1e-3


@cases
def test_each_gaussians_density_agrees_with_scipy(backend, seed, mixtures, dim, shared):
    model, features, runs, cells = random_case(seed, mixtures, dim, shared)
    expected = np.array([log_densities(model, features, *cell) for cell in cells])
    found = backend.log_densities(model.gaussians(), features, runs)
    np.testing.assert_allclose(found, expected.reshape(-1, mixtures), atol=5e-4, rtol=1e-5)


@cases
def test_shortlists_hold_the_best_gaussians(backend, seed, mixtures, dim, shared):
    model, features, runs, cells = random_case(seed, mixtures, dim, shared)
    size = min(3, mixtures)
    log_best, chosen = backend.shortlist(model.gaussians(), features, size)
    table = np.array([log_densities(model, features, 0, 0, t) for t in range(len(features))])
    np.testing.assert_allclose(log_best, -np.sort(-table)[:, :size], atol=5e-4, rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(table, chosen.numpy(), 1), log_best, atol=1e-3)

    expected = [
        logsumexp(log_densities(model, features, *cell)[chosen[cell[2]].numpy()]) for cell in cells
    ]
    found = backend.shortlisted(model.gaussians(), features, runs, chosen)
    np.testing.assert_allclose(found, expected, atol=5e-4, rtol=1e-5)
