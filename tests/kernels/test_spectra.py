import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from spkver import kernels


@given(
    seed=st.integers(0, 999),
    size=st.sampled_from([3, 8, 13, 200, 256, 1103]),
    shift=st.sampled_from([1, 7, 80]),
    preemphasis=st.sampled_from([0.0, 0.97]),
)
def test_filter_energies_agree_with_numpy(seed, size, shift, preemphasis):
    rng, fft_size = np.random.default_rng(seed), 1 << (size - 1).bit_length()
    waveforms, window = rng.normal(size=(3, size + 70 * shift)), rng.uniform(size=size)
    filters = rng.uniform(size=(fft_size // 2 + 1, 5)) * [1, 1, 1, 0, 1]
    filters[: fft_size // 4, 0] = filters[1:, 1] = 0
    lengths = [71, 0, int(rng.integers(71))]

    frames = np.lib.stride_tricks.sliding_window_view(waveforms, size, 1)[:, ::shift]
    emphasised = frames - preemphasis * np.concatenate([frames[..., :1], frames[..., :-1]], 2)
    expected = abs(np.fft.rfft(emphasised * window, fft_size)) ** 2 @ filters

    waveforms, window, filters = (torch.tensor(a).float() for a in (waveforms, window, filters))
    framing = kernels.Framing(window, shift, preemphasis, fft_size)
    found = kernels.filter_energies(waveforms, torch.tensor(lengths), framing, filters)
    for row, wanted, length in zip(found, expected, lengths, strict=True):
        np.testing.assert_allclose(row[:length], wanted[:length], rtol=1e-4, atol=1e-5 * size)
