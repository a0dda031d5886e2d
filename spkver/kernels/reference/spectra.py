"""Short-time spectra."""

import torch
from torch import Tensor

from spkver.kernels.operands import Framing


def power_spectra(waveforms: Tensor, framing: Framing) -> Tensor:
    (window, shift, k, fft_size), size = framing, len(framing.window)
    raw = waveforms.unfold(1, size, shift)
    frames = raw.new_empty(*raw.shape[:2], fft_size)
    frames[..., size:] = 0
    emphasised = torch.sub(waveforms[:, 1:], waveforms[:, :-1], alpha=k)
    torch.mul(emphasised.unfold(1, size - 1, shift), window[1:], out=frames[..., 1:size])
    frames[..., 0] = raw[..., 0] * (1 - k) * window[0]  # a frame sees nothing before it
    squares = torch.view_as_real(torch.fft.rfft(frames)).square_()
    return squares[..., 0] + squares[..., 1]
