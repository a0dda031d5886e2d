"""HTK's HMM sets as background models."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from spkver.errors import InputError
from spkver.interchange.htk_definitions import Definition, State, read_definitions
from spkver.language.lexicon import SILENCE, Lexicon
from spkver.language.units import BOUNDARY, Units, in_context
from spkver.models.background import Background
from spkver.models.hmm import Hmm
from spkver.storage import storable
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
            tuple(pdf for phone, context in in_context(own) for pdf in self._hmm(phone, *context))
            for own in self.lexicon.pronunciations(word)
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
            own = (_Pdf(phone, i, state, stays[i]) for i, state in enumerate(states))
            hmms[name] = [pdfs.setdefault(pdf, len(pdfs)) for pdf in own]
    units = HtkUnits(lexicon, hmms, [(pdf.phone, pdf.place) for pdf in pdfs])
    return HtkModel(Background(_model(list(pdfs)), units, []), kind)


def _logical(tiedlist: Path, physical: dict[str, Definition]) -> dict[str, Definition]:
    logical = {}
    for name, line in read_table(tiedlist).items():
        if (own := line.rest or name) not in physical:
            raise line.error(f"the model files have no HMM {own}")
        logical[name] = physical[own]
    return logical


def _model(pdfs: list[_Pdf]) -> Hmm:
    states = [pdf.state for pdf in pdfs]
    shape = (1, len(states), max(len(own.weights) for own in states), states[0].means.shape[1])
    weights, means, variances = np.zeros(shape[:3]), np.zeros(shape), np.ones(shape)
    for index, own in enumerate(states):
        used = 0, index, slice(len(own.weights))
        weights[used], means[used], variances[used] = own.weights, own.means, own.variances
    log_stay = torch.tensor([[pdf.stay for pdf in pdfs]]).clamp(_RAREST, 1 - _RAREST).log()
    occupancy = torch.ones_like(log_stay)  # HTK does not store it
    log_weights = torch.tensor(weights).log()
    return Hmm(log_weights, torch.tensor(means), torch.tensor(variances), log_stay, occupancy)
