"""Models behave as any torch module does."""

import pytest
import torch
from torch.distributions import Normal
from torch.testing import assert_close

from benchmarks import planted
from spkver import InputError, kernels
from spkver.models.gmm import Gmm
from spkver.models.hmm_set import TransformedHmmSet


def mixture(dim=3):
    log_weights = torch.randn(1, 2, 4).log_softmax(2)
    return Gmm(log_weights, torch.randn(1, 2, 4, dim), torch.rand(1, 2, 4, dim) + 0.5)


def by_definition(model, frames):
    densities = Normal(model.means[0], model.variances[0].sqrt()).log_prob(frames[:, None, None])
    return (densities.sum(3) + model.log_weights[0]).logsumexp(2)[None]


def test_loading_replaces_every_parameter_of_a_model_that_was_used():
    model, other, frames = mixture(), mixture(), torch.randn(5, 3)
    sibling, before = model.replace(), model(frames)
    model.load_state_dict(other.state_dict())
    assert_close(model(frames), by_definition(other, frames))
    assert_close(sibling(frames), before)
    model.variances.mul_(2)
    assert_close(model(frames), by_definition(model, frames))


@pytest.mark.parametrize("shape", [(5, 2), (5, 39), (5,), (2, 5, 4)])
def test_frames_of_another_shape_are_refused(shape):
    with pytest.raises(InputError, match="3"):
        mixture()(torch.randn(shape))


@pytest.mark.parametrize("run", [(0, 2, 0, 5), (0, 0, 3, 5), (0, 0, -1, 2), (0, -1, 0, 2)])
def test_no_kernel_reads_outside_its_operands(run):
    runs = kernels.Runs.of(*torch.tensor(run)[:, None])
    for kernel in (kernels.log_likelihoods, kernels.log_densities):
        with pytest.raises(InputError):
            kernel(mixture().gaussians(), torch.randn(5, 3), runs)


def test_double_precision():
    model, frames = mixture().double(), torch.randn(5, 3, dtype=torch.float64)
    assert_close(model(frames), by_definition(model, frames), atol=1e-12, rtol=0)
    assert model.repeat(2)(frames).dtype == torch.float64


def test_calling_an_fmllr_model_applies_its_transform():
    plain, frames = planted.random_hmm(2, 3), torch.randn(5, 3)
    matrices, classes = torch.randn(2, 1, 3, 4), torch.zeros_like(plain.log_weights)
    model = TransformedHmmSet(**plain.repeat(2).state_dict(), matrices=matrices, classes=classes)
    for speaker, (matrix,) in enumerate(matrices):
        bias, linear = matrix[:, 0], matrix[:, 1:]
        expected = by_definition(plain, frames @ linear.T + bias)[0] + linear.slogdet().logabsdet
        assert_close(model(frames)[speaker], expected, atol=1e-3, rtol=1e-4)
