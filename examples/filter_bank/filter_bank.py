"""Cepstra from filters whose places and widths are learnt."""

import torch
from torch import nn
from torchaudio.functional import create_dct


class FilterBank(nn.Module):
    sample_rate = 8000

    def __init__(self, filters=30, cepstra=20):
        super().__init__()
        # Bell-shaped filters, evenly spaced on the mel scale. Both are counted in that spacing.
        self.centres = nn.Parameter(torch.arange(1.0, filters + 1))
        self.log_widths = nn.Parameter(torch.full((filters,), -0.7))
        mels = torch.linspace(0, self.sample_rate / 2, 129).div(700).log1p()
        self.register_buffer("places", mels[:, None] / mels[-1] * (filters + 1))
        self.register_buffer("window", torch.hamming_window(200))
        self.cosines = nn.Parameter(create_dct(cepstra, filters, "ortho"))

    def forward(self, waveforms, lengths):
        """[batch, samples] and their lengths, to [batch, frames, cepstra] and theirs."""
        emphasised = waveforms[:, 1:] - 0.97 * waveforms[:, :-1]
        frames = nn.functional.pad(emphasised, (0, 200)).unfold(1, 200, 80)
        power = torch.fft.rfft(frames * self.window, 256).abs().square()
        gains = (-(((self.places - self.centres) / self.log_widths.exp()) ** 2) / 2).exp()
        cepstra = (power @ gains + 1e-8).log() @ self.cosines
        return cepstra, ((lengths - 201) // 80 + 1).clamp(min=1)
