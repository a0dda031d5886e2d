"""Verification with phonetic HMMs: train a background model, enrol speakers, score trials."""

from typing import NamedTuple

import torch
from torch import Tensor

from spkver.batching import budget, slices
from spkver.estimation.mllr import estimate_mllr
from spkver.estimation.regression_tree import RegressionTree, build_tree
from spkver.estimation.statistics import accumulate
from spkver.estimation.updates import baum_welch, map_adapt, variance_floor
from spkver.language.lexicon import SILENCE_PDFS
from spkver.models.hmm import Hmm
from spkver.recognition.phrases import Phrases
from spkver.scoring.likelihood_ratio import REJECTED, likelihood_ratios
from spkver.settings import PARAMETERS, TRANSFORMS, Settings


class Background(NamedTuple):
    model: Hmm
    history: list[tuple[int, float, int]]  # Gaussians, log-likelihood per frame, failed phrases


class Speakers(NamedTuple):
    models: Hmm
    phrases: Tensor  # [speakers], enrolment phrases that could be aligned
    transforms: Tensor  # [speakers, len(TRANSFORMS)], MLLR transforms of each kind


def train(phrases: Phrases, pdfs: int, settings: Settings, start: Hmm | None = None) -> Background:
    """A speaker-independent model, from a flat start or from a smaller one on the way."""
    from spkver.training.baum_welch import BaumWelch  # Lightning takes seconds to import
    from spkver.training.trainer import fit

    module = BaumWelch(phrases, pdfs, settings, start)
    fit(module, phrases.device)
    return Background(module.hmm, list(module.history))


def enroll(background: Hmm, phrases: Phrases, speakers: Tensor, settings: Settings) -> Speakers:
    """Adapt the background model to speakers 0, 1, ...; `speakers` [phrases] says who spoke."""
    adaptation, tree = settings.adaptation, None
    if "mllr" in settings.system:
        apart = SILENCE_PDFS if adaptation.split_silence else ()
        tree = build_tree(background, adaptation.classes, apart)
    dim = background.means.shape[3]
    cost = 2 * max(background.means.numel(), dim**3 if tree else 0)
    parts = []
    for part in slices(int(speakers.max()) + 1, cost, budget(phrases.device)):
        own = ((part.start <= speakers) & (speakers < part.stop)).nonzero()[:, 0]
        models = background.repeat(part.stop - part.start)
        parts.append(
            _adapt(
                background, models, tree, phrases.select(own), speakers[own] - part.start, settings
            )
        )
    adapted, aligned, transforms = zip(*parts, strict=True)
    return Speakers(background.joined(adapted), torch.cat(aligned), torch.cat(transforms))


def score(
    background: Hmm,
    enrolled: Speakers,
    phrases: Phrases,
    speakers: Tensor,
    tests: Tensor,
    settings: Settings,
) -> Tensor:
    """Scores [trials] of `speakers` [trials] on the phrases `tests` [trials].

    A speaker none of whose enrolment phrases could be aligned is never accepted.
    """
    scores = likelihood_ratios(
        background, enrolled.models, phrases, speakers, tests, settings.scoring.beam
    )
    return scores.where(enrolled.phrases[speakers] > 0, REJECTED)


def _adapt(
    background: Hmm,
    models: Hmm,
    tree: RegressionTree | None,
    phrases: Phrases,
    speakers: Tensor,
    settings: Settings,
) -> Speakers:
    """Each pass aligns with the last one's models; MLLR and MAP start again from the background."""
    adaptation, batches = settings.adaptation, list(phrases.batches())
    floor = variance_floor(background, settings.model.variance_floor)
    transforms = speakers.new_zeros(models.speakers, len(TRANSFORMS))
    for _ in range(adaptation.passes):
        statistics = accumulate(models, batches, speakers)
        if settings.system == "hmm_baum_welch":
            models = baum_welch(models, statistics, floor, adaptation.parameters or PARAMETERS)
            continue
        models = background
        if tree:
            blocks = settings.frontend.deltas + 1
            mllr, _, transforms = estimate_mllr(background, statistics, tree, adaptation, blocks)
            models = mllr(background)
        if settings.system.endswith("map"):
            parameters = adaptation.parameters or ("means",)
            models = map_adapt(models, statistics, floor, adaptation.tau, parameters)
    return Speakers(models, statistics.phrases.long(), transforms)
