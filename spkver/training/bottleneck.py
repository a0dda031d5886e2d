"""A TDNN front-end: trained to tell phone states apart, then speakers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from spkver.errors import ShortOfDataError
from spkver.frontend.networks import repeatable
from spkver.frontend.projections import Tdnn
from spkver.recognition.prealigned import PrealignedPhrases
from spkver.settings.frontend import FrontendSettings, TdnnSettings
from spkver.training.descent import Options, minimise
from spkver.training.episodes import Episode, Inputs, by_speaker, some
from spkver.training.losses import Softmax

_PHRASES = 8  # in a step on phone states


def train_tdnn(
    inputs: Inputs,
    phrases: PrealignedPhrases,
    states: Sequence[Tensor],
    speakers: Sequence[str],
    recipe: object,
    settings: FrontendSettings,
    seed: int,
    logger: str | None,
) -> Tdnn:
    """`states` holds each frame's pdf, or -1. The `recipe` names the inputs, for checkpoints."""
    options, dim = settings.tdnn, settings.dimensions
    aligned = [index for index, pdfs in enumerate(states) if (pdfs >= 0).any()]
    size = inputs(aligned[:1])[0].shape[2]
    with repeatable(seed):
        network = Tdnn(size, options.width, dim)
        classifier = nn.Linear(dim, len(phrases.aligner.units.labels))

    recipe = (recipe, phrases, dim, options.width, options.learning_rate, seed)
    descent = Options(options.learning_rate, seed, logger, phrases.device)
    loss: nn.Module = StateLoss(network, classifier, inputs, states, aligned)
    minimise(loss, -(-len(aligned) // _PHRASES), options.epochs, recipe, descent)
    if options.verification_epochs:
        groups = by_speaker(speakers, states)
        if len(groups) < 2:
            raise ShortOfDataError(
                "frontend.tdnn.verification_epochs needs two background speakers with two phrases"
            )
        loss = VerificationLoss(network, inputs, phrases, groups, options)
        steps = -(-len(aligned) // (options.speakers * options.phrases))
        recipe = (recipe, groups, replace(options, verification_epochs=0))
        minimise(loss, steps, options.verification_epochs, recipe, descent)
    return network


class StateLoss(nn.Module):
    """The cross-entropy of each frame's phone state."""

    def __init__(
        self,
        network: Tdnn,
        classifier: nn.Module,
        inputs: Inputs,
        states: Sequence[Tensor],
        usable: list[int],
    ) -> None:
        super().__init__()
        self.network, self.classifier = network, classifier
        self.inputs, self.states, self.usable = inputs, states, usable

    def forward(self, rng: np.random.Generator) -> Tensor:
        members = some(self.usable, _PHRASES, rng)
        logits = self.classifier(self.network(*self.inputs(members)))
        wanted = nn.utils.rnn.pad_sequence([self.states[i] for i in members], True, -1)
        return cross_entropy(logits.flatten(0, 1), wanted.flatten(), ignore_index=-1)


class VerificationLoss(nn.Module):
    """The cross-entropy of each test's speaker, in an episode on the network's output."""

    def __init__(
        self,
        network: Tdnn,
        inputs: Inputs,
        phrases: PrealignedPhrases,
        groups: list[list[int]],
        options: TdnnSettings,
    ) -> None:
        super().__init__()
        self.network, self.softmax = network, Softmax()
        self.draw = partial(
            Episode.drawn, inputs, phrases, groups, (options.speakers, options.phrases)
        )

    def forward(self, rng: np.random.Generator) -> Tensor:
        episode = self.draw(rng)
        scores = episode.scores(lambda side: self.network(*side.inputs))
        return self.softmax(scores, episode.tests.speakers)
