"""Front-ends made from the features of others, which can be cached apart and shared."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spkver.frontend.features import Features
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.networks import External
from spkver.frontend.padding import Padded, padded, row_means, stretched
from spkver.serialization import storable


class Derived(nn.Module):
    @property
    def parts(self) -> list[nn.Module]:
        """The front-ends whose features `combine` takes."""
        raise NotImplementedError

    def combine(self, parts: Sequence[Padded]) -> Padded:
        raise NotImplementedError

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        return self.combine([part(waveforms, lengths) for part in self.parts])

    def of_cached(self, parts: Sequence[Features]) -> Padded:
        return self.combine([padded(part.each()) for part in parts])


@storable
class Neural(Derived):
    """A network's features, or else the MFCCs, through `projections`; after the MFCCs if `beside`.

    The network's frames are repeated or thinned to the MFCCs' rate. At 20 ms a frame no phone of
    three states could be shorter than 60 ms, and fast speech would have no alignment.
    """

    def __init__(
        self, mfcc: Mfcc, network: External | None, projections: list[nn.Module], beside: bool
    ) -> None:
        super().__init__()
        self.mfcc, self.network, self.beside = mfcc, network, beside
        self.sample_rate, self.shift, self.pause_ms = mfcc.sample_rate, mfcc.shift, mfcc.pause_ms
        self.steps = nn.ModuleList(projections)

    @property
    def projections(self) -> list[nn.Module]:
        return list(self.steps)

    @property
    def parts(self) -> list[nn.Module]:
        return [self.mfcc, self.network] if self.network else [self.mfcc]

    def combine(self, parts: Sequence[Padded]) -> Padded:
        (mfccs, lengths), (features, network_lengths) = parts[0], parts[-1]
        if self.network:
            if self.mfcc.settings.cmn:
                features = features - row_means(features, network_lengths)
            features, lengths = (
                stretched(features, network_lengths, lengths, mfccs.shape[1]),
                lengths * (network_lengths > 0),
            )
        for projection in self.steps:
            features = projection(features, lengths)
        return torch.cat([mfccs, features], 2) if self.beside else features, lengths


@storable
class Pooled(Derived):
    """One frame for a phrase: the mean and the deviation of a network's frames.

    An embedding is its own mean. Its deviation is zero in every phrase, and so changes no score.
    """

    def __init__(self, network: External) -> None:
        super().__init__()
        self.network, self.sample_rate = network, network.sample_rate
        self.shift, self.pause_ms = network.sample_rate, network.pause_ms  # the shift is nominal

    @property
    def parts(self) -> list[nn.Module]:
        return [self.network]

    def combine(self, parts: Sequence[Padded]) -> Padded:
        ((features, lengths),) = parts
        means = row_means(features, lengths)
        deviations = row_means((features - means).square(), lengths).sqrt()
        return torch.cat([means, deviations], 2), lengths.clamp(max=1)


class SideBySide(nn.Module):
    """The features of several MFCCs that have one `analysis`, which is then made once."""

    def __init__(self, mfccs: Sequence[Mfcc]) -> None:
        super().__init__()
        self.mfccs, first = mfccs, mfccs[0]
        self.sample_rate, self.pause_ms = first.sample_rate, first.pause_ms
        silence = first.window.new_zeros(1, 1), first.window.new_ones(1).long()
        self.widths = [mfcc(*silence)[0].shape[2] for mfcc in mfccs]

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        spectra = self.mfccs[0].analyse(waveforms, lengths)
        features, frames = zip(*(mfcc.features_of(spectra) for mfcc in self.mfccs), strict=True)
        return torch.cat(features, 2), frames[0]
