"""HTK's HMM sets as background models."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from spkver.cache import stamps_of_files
from spkver.errors import InputError
from spkver.estimation.statistics import accumulate
from spkver.interchange.htk_definitions import Definition, State, read_definitions
from spkver.language.lexicon import SILENCE, Lexicon
from spkver.language.units import BOUNDARY, Units, in_context
from spkver.models.background import Background, Iteration
from spkver.models.hmm_set import HmmSet
from spkver.serialization import storable
from spkver.systems import Speech
from spkver.tables import read_table

_SHORT_PAUSE = "sp"
_RAREST = 1e-5  # probability of staying in a state, or of leaving it


@storable
@dataclass(frozen=True)
class HtkUnits(Units):
    """HMMs with HTK's names: `p`, `l-p`, `p+r` or `l-p+r`."""

    hmms: dict[str, list[int]]  # their pdfs
    places: list[tuple[str, int]]

    @property
    def labels(self) -> list[tuple[str, int]]:
        return self.places

    def spell(self, word: str) -> list[tuple[int, ...]]:
        return [
            tuple(
                pdf for phone, context in in_context(phones) for pdf in self._hmm(phone, *context)
            )
            for phones in self.lexicon.pronunciations(word)
        ]

    def _hmm(self, phone: str, left: str, right: str) -> list[int]:
        """In its context within the word; else with silence around the word; else alone."""
        whole = f"{left}-{phone}+{right}"
        within = whole.removeprefix(f"{BOUNDARY}-").removesuffix(f"+{BOUNDARY}")
        for name in (within, whole.replace(BOUNDARY, SILENCE), phone):
            if name in self.hmms:
                return self.hmms[name]
        raise InputError(f"the HTK model has no HMM for {within}")


class HtkModel(NamedTuple):
    background: Background
    kind: str  # of the features that it was trained on


class _Pdf(NamedTuple):
    phone: str
    place: int
    state: State
    stay: float


@dataclass(frozen=True)
class HtkModels:
    """A system's trainer that trains nothing: it reads HTK's `files`."""

    # A stored model holds the HMMs themselves.
    files: Sequence[str] | str = field(default=(), compare=False)
    tiedlist: str | None = field(default=None, compare=False)

    def train(self, speech: Speech) -> Background:
        """The background speech only tells how often each state is used."""
        paths = [*map(Path, [self.files] if isinstance(self.files, str) else self.files)]
        if not paths:
            raise InputError("system.trainer.files names none of HTK's files")
        tiedlist = Path(self.tiedlist) if self.tiedlist else None
        (model, units, _), kind = read_htk_model(paths, speech.lexicon, tiedlist)
        phrases = speech.phrases
        if (dim := phrases.features.dim) != model.dim:
            cause = f"its {kind} has {model.dim} dimensions, and the features {dim}"
            raise InputError(f"{paths[-1]}: {cause}; try frontend=htk, or corpus.features")
        model = model.to(phrases.device)
        statistics = accumulate(model, phrases.batches(units.network), squares=False)
        if not statistics.phrases:
            raise InputError("every background utterance is silent or too short for its prompt")
        failed = len(phrases) - int(statistics.phrases)
        history = [Iteration(model.means.shape[2], statistics.log_likelihood_per_frame, failed)]
        return Background(model.replace(occupancy=statistics.counts.sum(2)), units, history)

    @property
    def fingerprint(self) -> object:
        return stamps_of_files([self.files, self.tiedlist])


def read_htk_model(
    paths: Sequence[Path], lexicon: Lexicon, tiedlist: Path | None = None
) -> HtkModel:
    """From text files such as `macros` and `hmmdefs`. Of the transitions, only self-loops count."""
    definitions, kind = read_definitions(paths)
    if tiedlist:
        definitions |= _logical(tiedlist, definitions)
    if SILENCE not in definitions:
        raise InputError(f"{paths[-1]}: no HMM is named {SILENCE}")
    pdfs: dict[_Pdf, int] = {}
    hmms = {}
    for name, (states, transitions) in definitions.items():
        phone, stays = re.sub(r"^.*-|\+.*$", "", name), transitions.diagonal()[1:].tolist()
        if phone != _SHORT_PAUSE and (phone != SILENCE or name == SILENCE):
            of_hmm = (_Pdf(phone, i, state, stays[i]) for i, state in enumerate(states))
            hmms[name] = [pdfs.setdefault(pdf, len(pdfs)) for pdf in of_hmm]
    units = HtkUnits(lexicon, hmms, [(pdf.phone, pdf.place) for pdf in pdfs])
    return HtkModel(Background(_model(list(pdfs)), units, []), kind)


def _logical(tiedlist: Path, physical: dict[str, Definition]) -> dict[str, Definition]:
    logical = {}
    for name, line in read_table(tiedlist).items():
        if (physical_name := line.rest or name) not in physical:
            raise line.error(f"the model files have no HMM {physical_name}")
        logical[name] = physical[physical_name]
    return logical


def _model(pdfs: list[_Pdf]) -> HmmSet:
    states = [pdf.state for pdf in pdfs]
    shape = (1, len(states), max(len(state.weights) for state in states), states[0].means.shape[1])
    weights, means, variances = np.zeros(shape[:3]), np.zeros(shape), np.ones(shape)
    for index, state in enumerate(states):
        used = 0, index, slice(len(state.weights))
        weights[used], means[used], variances[used] = state.weights, state.means, state.variances
    log_stay = torch.tensor([[pdf.stay for pdf in pdfs]]).clamp(_RAREST, 1 - _RAREST).log()
    occupancy = torch.ones_like(log_stay)  # HTK does not store it
    log_weights = torch.tensor(weights).log()
    return HmmSet(log_weights, torch.tensor(means), torch.tensor(variances), log_stay, occupancy)
