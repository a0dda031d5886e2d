"""Synthetic features drawn from a known HMM, made in memory for tests and GPU timings."""

from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spkver.cache import Cache, caching
from spkver.frontend.features import Features
from spkver.language.english import DIGITS, PRONUNCIATIONS
from spkver.language.lexicon import Lexicon
from spkver.language.units import Phones
from spkver.models.hmm_set import HmmSet
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials
from spkver.settings import Settings
from spkver.systems.base import Speech
from spkver.systems.methods import Method
from spkver.systems.scorer import Scorer, enrolled

LEXICON = Lexicon({word: PRONUNCIATIONS[word][:1] for word in DIGITS})
_BACKGROUND_SPEAKERS = 150
UNITS = Phones.of(LEXICON)
HMM_SYSTEMS = ("hmm_mllr", "hmm_map", "hmm_mllr_map", "hmm_baum_welch", "hmm_fmllr")


def random_hmm(mixtures: int, dim: int, seed: int = 0, stay: float = 0.8) -> HmmSet:
    """States far enough apart to be told, each with overlapping Gaussians."""
    rng, shape = np.random.default_rng(seed), (1, len(UNITS.labels), mixtures)
    means = 2 * rng.normal(size=(*shape[:2], 1, dim)) + rng.normal(size=(*shape, dim))
    parameters = (
        np.log(rng.dirichlet(np.full(mixtures, 5.0), shape[:2])),
        means,
        rng.uniform(0.5, 1.5, means.shape),
        np.full(shape[:2], log(stay)),
        np.full(shape[:2], 1000.0),
    )
    return HmmSet(*map(torch.from_numpy, parameters))


def random_speakers(model: HmmSet, speakers: int, spread: float = 0.3, seed: int = 0) -> HmmSet:
    """Each speaker moves every mean by one affine map."""
    rng, dim = np.random.default_rng(seed), model.means.shape[3]
    linear, bias = rng.normal(size=(speakers, dim, dim)) / dim, rng.normal(size=(speakers, dim))
    means = model.means[0].numpy()
    moved = means + spread * (means @ linear[:, None] + bias[:, None, None])
    return model.replace(means=torch.from_numpy(moved))


def speak(
    model: HmmSet, speakers: list[int], words: int = 6, seed: int = 0, device: str = "cpu"
) -> Phrases:
    """A phrase of random digits between silences from each of the model's `speakers`."""
    rng, frames, prompts = np.random.default_rng(seed), [], []
    means, deviations = model.means.numpy(), model.variances[0].sqrt().numpy()
    thresholds, leave = model.log_weights[0].exp().cumsum(1).numpy(), -model.log_stay[0].expm1()
    for speaker in speakers:
        prompt = rng.choice(DIGITS, words).tolist()
        spoken = [pdf for word in prompt for pdf in UNITS.spell(word)[0]]
        states = np.array([*UNITS.silent, *spoken, *UNITS.silent])
        pdfs = states.repeat(rng.geometric(leave.numpy()[states]))
        chosen = pdfs, (thresholds[pdfs, :-1] < rng.random((len(pdfs), 1))).sum(1)
        noise = rng.standard_normal(deviations[chosen].shape, np.float32)
        frames.append(torch.from_numpy(means[speaker][chosen] + noise * deviations[chosen]))
        prompts.append(tuple(prompt))
    return Phrases(Features.of(own.to(device) for own in frames), prompts)


class Workload(NamedTuple):
    background: Phrases
    enrolment: Phrases
    owners: Tensor  # [enrolment phrases]
    tests: Phrases
    trials: Trials
    targets: Tensor  # [trials]

    def trained(self, settings: Settings, cache: Cache | None = None) -> Method:
        """The settings' method, with its system trained."""
        speakers = [str(i % _BACKGROUND_SPEAKERS) for i in range(len(self.background))]
        speech = Speech(self.background, LEXICON, speakers, [None] * len(speakers))
        with caching(cache):
            method = Method.of(settings)
            return replace(method, system=method.system.fit(speech))

    def scores(self, method: Method) -> Tensor:
        """T-norm and Z-norm take the clients themselves as their cohort."""
        system, enrolment = method.system, (self.enrolment, self.owners)
        scorer = Scorer.of(system, method.normalization, lambda: enrolment)
        return scorer.scores(enrolled(system, *enrolment), self.tests, self.trials)


def yoho_shaped(
    device: str, clients: int = 138, background: int = 1500, dim: int = 39, takes: int = 40
) -> Workload:
    """Six phrases to enrol; each client meets its own tests and one of every other client's."""
    voices = random_speakers(
        random_hmm(8, dim, stay=0.82), clients + _BACKGROUND_SPEAKERS, spread=0.1
    )
    owners, said = np.arange(clients).repeat(6), np.arange(clients).repeat(takes)
    claims, others = np.nonzero(~np.eye(clients, dtype=bool))
    tried = np.r_[np.arange(len(said)), others * takes + claims % takes]
    claims = np.r_[said, claims]
    return Workload(
        speak(
            voices,
            [clients + i % _BACKGROUND_SPEAKERS for i in range(background)],
            seed=1,
            device=device,
        ),
        speak(voices, owners.tolist(), seed=2, device=device),
        torch.from_numpy(owners).to(device),
        speak(voices, said.tolist(), seed=3, device=device),
        Trials(*(torch.from_numpy(own).to(device) for own in (claims, tried))),
        torch.from_numpy(said[tried] == claims).to(device),
    )
