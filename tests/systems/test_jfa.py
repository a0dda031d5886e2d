import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from spkver.estimation.channels import Offsets, train_channels, without_channels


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
