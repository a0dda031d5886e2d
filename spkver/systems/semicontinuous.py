"""Training the four-stream semi-continuous HMM."""

from dataclasses import replace

import torch

from spkver.cache import cached
from spkver.estimation.codeword_weights import CodewordWeights
from spkver.frontend.features import Features
from spkver.models.background import Background
from spkver.models.gmm import Gmm
from spkver.models.semicontinuous import SemiContinuousHmm, Stream
from spkver.recognition.phrases import Phrases
from spkver.systems.base import Speech
from spkver.systems.trainers import GmmTrainer, HmmTrainer

_CODEBOOK_FRAMES = 2**18


@cached("background")
def train_semicontinuous(speech: Speech, trainer: HmmTrainer) -> Background:
    """Codebooks by EM, and then each state's weights, from a continuous model's alignment.

    The features are cepstra and energy, with two orders of deltas.
    """
    continuous, phrases = replace(trainer, gaussians=1).train(speech), speech.phrases
    size, pdfs = phrases.features.dim // 3, len(continuous.units.labels)
    spectral = [(order * size, size - 1, 512, 6) for order in range(3)]
    streams = []
    for first, width, codewords, best in [*spectral, (2 * size - 1, 1, 64, 2)]:
        codebook = _codebook(speech, slice(first, first + width), codewords, trainer)
        streams.append(Stream(first, codebook, best, codebook.means.new_ones(codewords, pdfs)))
    model = SemiContinuousHmm(streams, continuous.model.log_stay)
    weights = CodewordWeights(phrases, continuous, model, trainer.iterations, trainer.beam)
    return replace(trainer, devices=1, nodes=1).run(weights, phrases.device)


def _codebook(speech: Speech, columns: slice, size: int, like: HmmTrainer) -> Gmm:
    """Its Gaussians have no weights of their own: each state brings those."""
    features = speech.phrases.features
    every = max(1, features.lengths.sum() // _CODEBOOK_FRAMES)
    pieces = features.select(range(0, len(speech.phrases), every)).read()[:, columns].split(512)
    options = like.frames_per_gaussian, like.variance_floor, like.iterations, like.seed
    phrases = Phrases(Features.of(pieces), [()] * len(pieces))
    mixture = GmmTrainer(size, *options, logger=like.logger).mixture(phrases, speech.lexicon).model
    log_weights = torch.where(mixture.log_weights.isfinite(), 0, mixture.log_weights)
    return Gmm(log_weights, mixture.means, mixture.variances)
