"""Pass-phrases: a left-to-right HMM learnt from a few takes, with no transcript.

As in HiLAM, each state is the background model adapted to its frames. It has two streams: new
weights for the background's Gaussians, which hold across channels, and one Gaussian of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import nan
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, one_hot, pad

from spkver.errors import InputError
from spkver.frontend.padding import padded
from spkver.models.gmm import Gmm
from spkver.models.hmm import Hmm
from spkver.models.hmm_set import HmmSet
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials
from spkver.serialization import storable

MOST_FRAMES = 1500  # of a take
ALLOWED = 100.0
"""The shortfall up to which a phrase counts as said: it is a percentage of the tolerance."""

_FRAMES_PER_STATE = 3
_PASSES = 3
_KEPT, _AT_ONCE = 256, 32  # tests whose posteriors are kept, and that are matched together
_STEPS = (1.0, 1.0, 0.2)  # the odds of staying in a state, of the next, and of skipping one
_NEIGHBOURS = 0.3  # a frame's share in the states beside its own
_SHARPNESS = 0.3  # of the background's posteriors
_WIDENING = 1.5  # of a state's own Gaussian, over the background's
_OWN_WEIGHT, _OWN_FLOOR, _WEIGHTS_FLOOR = 0.1, -15.0, 0.01
_STRETCH = 40  # frames: about a short word
_TOLERANCE = 0.7  # nats a frame over the worst stretch, for a phrase of very many takes
_EDGE = 1.5  # the cost of a frame around the phrase, in tolerances: a click passes, a word not


class Heard(NamedTuple):
    """A phrase's frames under the background model."""

    frames: Tensor  # [frames, dim]
    posteriors: Tensor  # [frames, gaussians]
    log_likelihoods: Tensor  # [frames]


@storable
@dataclass(frozen=True)
class Passphrase:
    """Sums over the frames in each state."""

    takes: int
    counts: Tensor  # [states]
    frames: Tensor  # [states, dim]
    posteriors: Tensor  # [states, gaussians]

    @classmethod
    def of(cls, take: Heard, path: Tensor, states: int) -> "Passphrase":
        """A frame whose state on the `path` [frames] is out of range lies around the phrase."""
        shares = one_hot(path.clamp(-1, states) + 1, states + 2)[:, 1:-1].float()
        beside = pad(shares, (1, 1))
        shares = (shares + _NEIGHBOURS * (beside[:, :-2] + beside[:, 2:]) + 1e-4).T
        return cls(1, shares.sum(1), shares @ take.frames, shares @ take.posteriors)

    def __add__(self, other: "Passphrase") -> "Passphrase":
        return Passphrase(*(ours + vars(other)[name] for name, ours in vars(self).items()))

    @property
    def tolerance(self) -> float:
        """It grows with the variance of a frame about a mean of so few."""
        return _TOLERANCE * (1 + 1 / self.takes)


class Match(NamedTuple):
    shortfalls: Tensor  # [tests]; NaN for one that is too short
    paths: Tensor  # [tests, frames]; below 0 or past the last state around the phrase


class PassphraseCheck:
    def __init__(self, background: HmmSet) -> None:
        counts = background.gaussian_occupancy.flatten()
        means, variances = (
            table[0].flatten(0, 1)[counts > 0] for table in (background.means, background.variances)
        )
        self.weights = counts[counts > 0] / counts.sum()
        self.gaussians, self.variance = _single(means, variances), self.weights @ variances

    def heard(self, frames: Tensor) -> Heard:
        densities, log_weights = self.gaussians(frames), self.weights.log()
        posteriors = (_SHARPNESS * densities + log_weights).softmax(1)
        return Heard(frames, posteriors, (densities + log_weights).logsumexp(1))

    def learn(self, takes: Sequence[Heard]) -> Passphrase:
        """By Viterbi training, from equal parts of the take of middle length."""
        middle = sorted(takes, key=lambda take: len(take.frames))[len(takes) // 2]
        times = torch.arange(length := len(middle.frames), device=middle.frames.device)
        states = max(1, length // _FRAMES_PER_STATE)
        phrase = Passphrase.of(middle, times * states // length, states)
        for _ in range(_PASSES):
            phrase = self.aligned(phrase, takes)
        return phrase

    def aligned(self, phrase: Passphrase, takes: Sequence[Heard]) -> Passphrase:
        """The sums of these takes alone, in the states of the `phrase`."""
        first, *others = (
            Passphrase.of(take, path[: len(take.frames)], len(phrase.counts))
            for take, path in zip(takes, self.match(phrase, takes).paths, strict=True)
        )
        return sum(others, first)

    def match(self, phrase: Passphrase, tests: Sequence[Heard]) -> Match:
        """How far the states in their order fall behind any state at all, in the worst stretch."""
        means = phrase.frames / phrase.counts[:, None]
        own = _single(means, (_WIDENING * self.variance).expand_as(means))
        reweighted = (phrase.posteriors / phrase.counts[:, None] / self.weights).T
        tables = []
        for frames, posteriors, log_likelihoods in tests:
            ratios = (posteriors @ reweighted + _WEIGHTS_FLOOR).log()
            ratios += _OWN_WEIGHT * (own(frames) - log_likelihoods[:, None]).clamp(min=_OWN_FLOOR)
            behind = ratios - ratios.amax(1, keepdim=True)
            tables.append(pad(behind, (1, 1), value=-_EDGE * phrase.tolerance))
        table, lengths = padded(tables)
        log_best, paths = _chain(len(means), table.device).viterbi(table, lengths)
        along = table.gather(2, paths.clamp(min=0)[..., None])[..., 0].where(paths >= 0, 0)
        worst = -avg_pool1d(pad(along, (0, _STRETCH)), _STRETCH, 1).amin(1)
        shortfalls = (ALLOWED * worst / phrase.tolerance).where(log_best.isfinite(), nan)
        return Match(shortfalls, paths - 1)


def _single(means: Tensor, variances: Tensor) -> Gmm:
    """Gaussians [count, dim], each a mixture by itself."""
    return Gmm(means.new_zeros(len(means), 1), means[:, None], variances[:, None])


@lru_cache(64)
def _chain(states: int, device: torch.device) -> Hmm:
    """The phrase's states, between two optional ones. It takes a table of emissions."""
    size = states + 2
    steps = [odds * torch.ones(size - step).diag(step) for step, odds in enumerate(_STEPS)]
    odds = torch.stack(steps).sum(0)
    ends = pad(torch.ones(2), (0, states))
    transitions = odds / odds.sum(1, keepdim=True)
    chain = Hmm(transitions, nn.Identity(), ends / 2, ends.flip(0))
    chain.log_transitions = (odds / sum(_STEPS)).log()  # or the last state would hold frames free
    return chain.to(device)


def passphrase_shortfalls(
    background: HmmSet, enrolment: Phrases, speakers: Tensor, tests: Phrases, trials: Trials
) -> Tensor:
    """[trials], each against the phrase of its model's takes; NaN if either side is silent."""
    check = PassphraseCheck(background)
    shortfalls = torch.full_like(trials.phrases, nan, dtype=torch.float32)

    def heard(phrases: Phrases, members: Tensor) -> list[Heard]:
        return [check.heard(frames) for frames in phrases.features.select(members.tolist()).each()]

    lengths = [speakers.new_tensor(side.features.lengths) for side in (enrolment, tests)]
    if int(lengths[0].max()) > MOST_FRAMES:
        raise InputError(f"a pass-phrase may last at most {MOST_FRAMES} frames")
    phrases = {
        speaker: check.learn(heard(enrolment, takes))
        for speaker in trials.speakers.unique().tolist()
        if len(takes := ((speakers == speaker) & (lengths[0] > 0)).nonzero()[:, 0])
    }
    spoken = lengths[1].nonzero()[:, 0]
    for members in spoken.split(_KEPT) if len(spoken) else ():
        some = heard(tests, members)  # once, whoever is claimed
        for places, rows in trials.on(members, 1):
            claimed = trials.speakers[places]
            for speaker in phrases.keys() & claimed.tolist():
                for chosen in (claimed == speaker).nonzero()[:, 0].split(_AT_ONCE):
                    match = check.match(phrases[speaker], [some[i] for i in rows[chosen].tolist()])
                    shortfalls[places[chosen]] = match.shortfalls
    return shortfalls
