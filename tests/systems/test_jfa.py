import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from benchmarks import planted
from spkver.batching import batch_size
from spkver.estimation.channels import Offsets, train_channels, without_channels
from spkver.settings import Settings
from spkver.systems.scorer import Scorer


def planted_offsets(seed, speakers=40, phrases=30):
    """Each phrase lies about its speaker's offsets, moved along two planted channels."""
    torch.manual_seed(seed)
    channels, owners = torch.randn(5, 4, 2), torch.arange(speakers).repeat_interleave(phrases)
    voices, counts = torch.randn(speakers, 5, 4) / 4, 20 + 40 * torch.rand(len(owners), 5)
    means = voices[owners] + torch.einsum("gdr,pr->pgd", channels, torch.randn(len(owners), 2))
    sums = counts[..., None] * means + counts.sqrt()[..., None] * torch.randn(means.shape)
    return Offsets(counts, sums), owners, channels


@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_planted_channels_are_recovered(seed):
    offsets, owners, channels = planted_offsets(seed)
    found, planted = (
        train_channels(offsets, owners, 2, 1.0, seed).flatten(0, 1),
        channels.flatten(0, 1),
    )
    assert (found @ found.T - planted @ planted.T).norm() < 0.2 * (planted @ planted.T).norm()


def test_a_phrases_channel_is_a_ridge_regression():
    offsets, _, channels = planted_offsets(0, 1, 1)
    flat, counts = channels.flatten(0, 1), offsets.counts[0].repeat_interleave(4)
    inputs = torch.cat([flat * counts.sqrt()[:, None], torch.eye(2)])
    wanted = torch.cat([offsets.sums.flatten() / counts.sqrt(), torch.zeros(2)])
    expected = offsets.sums.flatten() - counts * (
        flat @ torch.linalg.lstsq(inputs, wanted).solution
    )
    found = without_channels(offsets, channels, channels.mT @ channels)
    assert_close(found.sums.flatten(), expected, atol=1e-2, rtol=1e-3)


@pytest.fixture(scope="module")
def work():
    return planted.yoho_shaped("cpu", clients=4, background=40, dim=8, takes=3)


def test_soft_shares_of_a_few_cepstra_centre_and_measure_all(work):
    frontend = {"cepstra": 3, "deltas": 1}  # c1 c2 c3 c0, and their deltas
    model = {"gaussians": 5, "softness": 3, "guide_cepstra": 1, "channels": 2}
    settings = Settings().updated({"system": "gmm_jfa", "frontend": frontend, "model": model})
    found, units, _ = work.trained(settings).system.background
    frames, cues = work.background.features.read().double(), [0, 3, 4, 7]
    guide = torch.distributions.Normal(found.means[0, 0], found.variances[0, 0].sqrt())
    log_densities = guide.log_prob(frames[:, None])[..., cues].sum(2) + found.log_weights[0, 0]
    shares = (log_densities / 3).softmax(1)
    counts = shares.sum(0)[:, None]
    centres = shares.T @ frames / counts
    deviations = (shares.T @ frames**2 / counts - centres**2).sqrt()

    offsets = Offsets.of(found, work.background.batches(units.network), len(work.background))
    first = slice(work.background.features.lengths[0])
    sums = shares[first].T @ frames[first] - shares[first].sum(0)[:, None] * centres
    assert_close(offsets.counts[0].double(), shares[first].sum(0), atol=1e-2, rtol=1e-3)
    assert_close(offsets.sums[0].double(), sums / deviations, atol=0.05, rtol=1e-2)


def test_tests_heard_a_few_at_a_time_score_the_same(work):
    changes = {"system": "gmm_jfa", "model.channels": 2, "normalization": "snorm"}
    method = work.trained(Settings().updated(changes))
    system = method.system
    scorer = Scorer.of(system, method.normalization, lambda: (work.enrolment, work.owners))
    claims = system.enroll(work.enrolment, work.owners), work.tests, work.trials
    whole = scorer.scores(*claims)
    with batch_size(system.precomputed_size * 5 // 8):
        assert_close(scorer.scores(*claims), whole, atol=1e-3, rtol=1e-3)
