"""Training the four-stream semi-continuous HMM."""

from dataclasses import replace

import torch

from spkver.cache import Cache
from spkver.errors import InputError
from spkver.frontend.features import Features
from spkver.language.lexicon import Lexicon
from spkver.models.background import Background
from spkver.models.gmm import Gmm
from spkver.models.semicontinuous import SemiContinuousHmm, Stream
from spkver.recognition.phrases import Phrases
from spkver.settings import Settings
from spkver.systems.training import train_hmm, train_ubm

_CODEBOOK_FRAMES = 2**18


def train_semicontinuous(
    phrases: Phrases, lexicon: Lexicon, settings: Settings, cache: Cache
) -> Background:
    """Codebooks by EM, and then each state's weights, from a continuous model's alignment."""
    if settings.frontend.deltas != 2 or settings.frontend.energy == "none":
        raise InputError("model.semicontinuous needs energy and two orders of deltas: frontend=opw")

    def train() -> Background:
        from spkver.training.codeword_weights import CodewordWeights
        from spkver.training.trainer import fit

        guide = train_hmm(phrases, lexicon, settings.updated({"model.gaussians": 1}), cache)
        size, pdfs = phrases.features.dim // 3, len(guide.units.labels)
        spectral = [(order * size, size - 1, 512, 6) for order in range(3)]
        streams = []
        for first, width, codewords, best in [*spectral, (2 * size - 1, 1, 64, 2)]:
            codebook = _codebook(
                phrases, slice(first, first + width), codewords, lexicon, settings, cache
            )
            streams.append(Stream(first, codebook, best, codebook.means.new_ones(codewords, pdfs)))
        model, training = SemiContinuousHmm(streams, guide.model.log_stay), settings.training
        module = CodewordWeights(phrases, guide, model, training.beam)
        fit(module, training.iterations, phrases.device, replace(training, devices=1))
        return module.background

    inputs = (phrases, lexicon, settings.model, settings.training, settings.seed)
    return cache.fetch("background", inputs, train)


def _codebook(
    phrases: Phrases, columns: slice, size: int, lexicon: Lexicon, settings: Settings, cache: Cache
) -> Gmm:
    """Its Gaussians have no weights of their own: each state brings those."""
    every = max(1, phrases.features.lengths.sum() // _CODEBOOK_FRAMES)
    frames = phrases.features.select(range(0, len(phrases), every)).read()[:, columns]
    pieces = frames.split(512)
    own = settings.updated(
        {"model.gaussians": size, "model.by_gender": False, "training.devices": 1}
    )
    mixture = train_ubm(
        Phrases(Features.of(pieces), [()] * len(pieces)), lexicon, [], own, cache
    ).model
    log_weights = torch.where(mixture.log_weights.isfinite(), 0, mixture.log_weights)
    return Gmm(log_weights, mixture.means, mixture.variances)
