"""Synthetic features drawn from a known HMM, made in memory for tests and GPU timings."""

from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spkver.frontend.extraction import Features
from spkver.language.lexicon import SILENCE_PDFS, Lexicon
from spkver.language.networks import prompt_network
from spkver.language.numbers import ENGLISH_PRONUNCIATIONS
from spkver.models.hmm import Hmm
from spkver.recognition.phrases import Phrases

DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
LEXICON = Lexicon.of({word: ENGLISH_PRONUNCIATIONS[word][:1] for word in DIGITS})


def random_hmm(mixtures: int, dim: int, seed: int = 0, stay: float = 0.8) -> Hmm:
    """States far enough apart to be told, each with overlapping Gaussians."""
    rng, shape = np.random.default_rng(seed), (1, LEXICON.pdf_count, mixtures)
    means = 2 * rng.normal(size=(*shape[:2], 1, dim)) + rng.normal(size=(*shape, dim))
    parameters = (
        np.log(rng.dirichlet(np.full(mixtures, 5.0), shape[:2])),
        means,
        rng.uniform(0.5, 1.5, means.shape),
        np.full(shape[:2], log(stay)),
        np.full(shape[:2], 1000.0),
    )
    return Hmm(*map(torch.from_numpy, parameters))


def random_speakers(model: Hmm, speakers: int, spread: float = 0.3, seed: int = 0) -> Hmm:
    """Each speaker moves every mean by one affine map."""
    rng, dim = np.random.default_rng(seed), model.means.shape[3]
    linear, bias = rng.normal(size=(speakers, dim, dim)) / dim, rng.normal(size=(speakers, dim))
    means = model.means[0].numpy()
    moved = means + spread * (means @ linear[:, None] + bias[:, None, None])
    return model.replace(means=torch.from_numpy(moved))


def speak(
    model: Hmm, speakers: list[int], words: int = 6, seed: int = 0, device: str = "cpu"
) -> Phrases:
    """A phrase of random digits between silences from each of the model's `speakers`."""
    rng, frames, networks = np.random.default_rng(seed), [], []
    means, deviations = model.means.numpy(), model.variances[0].sqrt().numpy()
    thresholds, leave = model.log_weights[0].exp().cumsum(1).numpy(), -model.log_stay[0].expm1()
    for speaker in speakers:
        prompt = rng.choice(DIGITS, words).tolist()
        spoken = [pdf for word in prompt for pdf in LEXICON.pdfs(word)[0]]
        states = np.array([*SILENCE_PDFS, *spoken, *SILENCE_PDFS])
        pdfs = states.repeat(rng.geometric(leave.numpy()[states]))
        chosen = pdfs, (thresholds[pdfs, :-1] < rng.random((len(pdfs), 1))).sum(1)
        noise = rng.standard_normal(deviations[chosen].shape, np.float32)
        frames.append(torch.from_numpy(means[speaker][chosen] + noise * deviations[chosen]))
        networks.append(prompt_network(prompt, LEXICON))
    return Phrases(Features(*(own.to(device) for own in Features.of(frames))), networks)


class Workload(NamedTuple):
    background: Phrases
    enrolment: Phrases
    owners: Tensor  # [enrolment phrases]
    tests: Phrases
    claims: Tensor  # [trials], the claimed speaker
    tried: Tensor  # [trials], the test phrase
    targets: Tensor  # [trials]


def yoho_shaped(
    device: str, clients: int = 138, background: int = 1500, dim: int = 39, takes: int = 40
) -> Workload:
    """Six phrases to enrol; each client meets its own tests and one of every other client's."""
    voices = random_speakers(random_hmm(8, dim, stay=0.82), clients + 150, spread=0.1)
    owners, said = np.arange(clients).repeat(6), np.arange(clients).repeat(takes)
    claims, others = np.nonzero(~np.eye(clients, dtype=bool))
    tried = np.r_[np.arange(len(said)), others * takes + claims % takes]
    claims = np.r_[said, claims]
    return Workload(
        speak(voices, [clients + i % 150 for i in range(background)], seed=1, device=device),
        speak(voices, owners.tolist(), seed=2, device=device),
        torch.from_numpy(owners).to(device),
        speak(voices, said.tolist(), seed=3, device=device),
        *(torch.from_numpy(own).to(device) for own in (claims, tried, said[tried] == claims)),
    )
