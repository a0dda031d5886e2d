"""A TDNN front-end: trained to tell phone states apart, then speakers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from spkver import kernels
from spkver.errors import ShortOfDataError
from spkver.estimation.growth import flat_start
from spkver.estimation.statistics import accumulate
from spkver.estimation.updates import map_adapt, variance_floor
from spkver.frontend.networks import repeatable
from spkver.frontend.padding import Padded, unpadded
from spkver.frontend.projections import Tdnn
from spkver.models.hmm_set import HmmSet
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch
from spkver.recognition.prealigned import PrealignedPhrases
from spkver.settings.frontend import FrontendSettings, TdnnSettings
from spkver.training.descent import Options, minimise

_PHRASES = 8  # in a step on phone states
_TAU = 10.0
_VARIANCE_FLOOR = 0.01

Inputs = Callable[[Sequence[int]], Padded]
"""The network's input for some of the phrases."""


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
        spoken = defaultdict(list)
        for index in aligned:
            spoken[speakers[index]].append(index)
        groups = [group for speaker, group in spoken.items() if speaker and len(group) > 1]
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
        members = _some(self.usable, _PHRASES, rng)
        logits = self.classifier(self.network(*self.inputs(members)))
        wanted = nn.utils.rnn.pad_sequence([self.states[i] for i in members], True, -1)
        return cross_entropy(logits.flatten(0, 1), wanted.flatten(), ignore_index=-1)


class VerificationLoss(nn.Module):
    """The cross-entropy of each test's speaker, by the scores of a small `hmm_map` system.

    A step builds that system from the network's output: one Gaussian to a state from all the
    enrolment phrases, then each speaker by MAP. The gradient flows back through all of it.
    """

    def __init__(
        self,
        network: Tdnn,
        inputs: Inputs,
        phrases: PrealignedPhrases,
        groups: list[list[int]],
        options: TdnnSettings,
    ) -> None:
        super().__init__()
        self.network, self.inputs, self.phrases = network, inputs, phrases
        self.groups, self.options = groups, options
        self.log_scale = nn.Parameter(torch.ones((), device="cpu"))

    def forward(self, rng: np.random.Generator) -> Tensor:
        groups = _some(self.groups, self.options.speakers, rng)
        groups = [_some(group, self.options.phrases, rng) for group in groups]
        enrolment, owners = self._batch([group[::2] for group in groups])
        tests, truth = self._batch([group[1::2] for group in groups])

        flat = flat_start(enrolment.frames.features, len(self.phrases.aligner.units.labels))
        floor, pooled = variance_floor(flat, _VARIANCE_FLOOR), accumulate(flat, [enrolment])
        background = map_adapt(flat, pooled, floor, _TAU, ("means", "variances"))
        statistics = accumulate(background, [enrolment], owners, squares=False)
        models = map_adapt(background, statistics, floor, _TAU)
        ratios = _per_frame(models, tests) - _per_frame(background, tests)
        return cross_entropy(self.log_scale.exp() * ratios.float(), truth)

    def _batch(self, groups: list[list[int]]) -> tuple[Batch, Tensor]:
        """Some speakers' phrases as the network gives them, and each one's speaker."""
        members = [member for group in groups for member in group]
        phrases = self.phrases.select(members)
        networks = [phrases.aligner.units.network(prompt) for prompt in phrases.prompts]
        batch = phrases.batch(range(len(members)), networks)
        output = self.network(*self.inputs(members))
        frames = batch.frames._replace(features=torch.cat(unpadded(output, batch.frames.lengths)))
        owners = batch.graph.new_tensor([i for i, group in enumerate(groups) for _ in group])
        return batch._replace(frames=frames), owners


def _per_frame(models: HmmSet, batch: Batch) -> Tensor:
    """The forward score of every speaker on every phrase, [batch, speakers]."""
    count, speakers = len(batch.graph), models.speakers
    rows = torch.arange(count * speakers, device=batch.graph.device)
    trellis, _ = build_trellis(models, batch.rows(rows // speakers), rows % speakers)
    return kernels.forward(trellis).view(count, speakers) / batch.frames.lengths[:, None]


def _some(items: list, most: int, rng: np.random.Generator) -> list:
    return [items[i] for i in rng.choice(len(items), min(most, len(items)), replace=False)]
