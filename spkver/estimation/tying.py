"""Tied-state triphones: decision trees on the neighbours of each phone within its word."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch

from spkver.estimation.statistics import accumulate
from spkver.language.lexicon import SILENCE
from spkver.language.units import BOUNDARY, STATES_PER_PHONE, Phones, Tree, in_context
from spkver.models.hmm_set import HmmSet
from spkver.recognition.phrases import Phrases

_FEWEST_FRAMES = 100.0  # in a tied state

Context = tuple[str, str]


@dataclass(frozen=True)
class _Untied(Phones):
    """Each phone in each context has states of its own."""

    triphones: dict[tuple[str, Context], int]  # the first pdf

    def spell(self, word: str) -> list[tuple[int, ...]]:
        return [
            tuple(
                self.triphones[triphone] + s
                for triphone in in_context(phones)
                for s in range(STATES_PER_PHONE)
            )
            for phones in self.lexicon.pronunciations(word)
        ]


def tie_states(
    model: HmmSet, units: Phones, phrases: Phrases, states: int, floor: torch.Tensor
) -> tuple[HmmSet, Phones]:
    """From monophones of one Gaussian: the trees, and a copy of its monophone for each leaf."""
    words = sorted({word for prompt in phrases.prompts for word in prompt})
    spellings = (phones for word in words for phones in units.lexicon.pronunciations(word))
    seen = sorted({triphone for phones in spellings for triphone in in_context(phones)})
    parents = [*units.trees[SILENCE], *(pdf for phone, _ in seen for pdf in units.trees[phone])]
    firsts = {triphone: STATES_PER_PHONE * index for index, triphone in enumerate(seen, 1)}
    untied = _Untied(units.lexicon, units.trees, firsts)
    copies = model.of_pdfs(torch.tensor(parents, device=phrases.device))
    statistics = accumulate(copies, phrases.batches(untied.network))
    table = (
        torch.cat([statistics.counts[0], statistics.sums[0, :, 0], statistics.squares[0, :, 0]], 1)
        .cpu()
        .numpy()
    )

    roots: dict[tuple[str, int], dict] = {key: {} for key in units.labels}
    for (phone, context), first in firsts.items():
        for state in range(STATES_PER_PHONE * (phone != SILENCE)):
            roots[phone, state][context] = table[first + state]
    grown = grow_trees(list(roots.values()), _questions(model, units), states, floor.cpu().numpy())
    trees = defaultdict(list)
    for (phone, _), tree in zip(roots, grown, strict=True):
        trees[phone].append(tree)
    tied = Phones(units.lexicon, dict(trees))
    parents = [units.trees[phone][state] for phone, state in tied.labels]
    return model.of_pdfs(torch.tensor(parents, device=phrases.device)), tied


def grow_trees(
    roots: list[dict[Context, np.ndarray]],
    questions: list[list[str]],
    leaves: int,
    floor: np.ndarray,
) -> list[Tree]:
    """Split whichever leaf gains most likelihood, given each context's count, sum and squares."""
    splits: list[tuple] = []
    order = count()

    def leaf(members: dict[Context, np.ndarray]) -> list:
        node: list = []
        if best := _best_split(members, questions, floor):
            heapq.heappush(splits, (-best[0], next(order), node, members, *best[1:]))
        return node

    trees = [leaf(members) for members in roots]
    for _ in range(leaves - len(roots)):
        if splits:
            _, _, node, members, side, phones = heapq.heappop(splits)
            yes = {context: row for context, row in members.items() if context[side] in phones}
            no = {context: row for context, row in members.items() if context not in yes}
            node += [side, phones, leaf(yes), leaf(no)]
    pdfs = count()

    def numbered(node: list) -> Tree:
        return [*node[:2], numbered(node[2]), numbered(node[3])] if node else next(pdfs)

    return [numbered(tree) for tree in trees]


def _best_split(
    members: dict[Context, np.ndarray], questions: list[list[str]], floor: np.ndarray
) -> tuple[float, int, list[str]] | None:
    if len(members) < 2:
        return None
    asked = [(side, phones) for side in (0, 1) for phones in questions]
    table = np.stack(list(members.values()))
    yes = (
        np.array([[context[side] in phones for context in members] for side, phones in asked])
        @ table
    )
    no = table.sum(0) - yes
    gains = _fit(yes, floor) + _fit(no, floor) - _fit(yes + no, floor)
    gains[np.minimum(yes[:, 0], no[:, 0]) < _FEWEST_FRAMES] = 0
    best = int(gains.round(3).argmax())  # of questions that split alike, the broadest
    return (float(gains[best]), *asked[best]) if gains[best] > 0 else None


def _fit(table: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The log-likelihood of each row's frames under one Gaussian, but for a constant."""
    means, squares = np.split(table[:, 1:] / table[:, :1].clip(1e-10), 2, 1)
    return -table[:, 0] * np.log(np.maximum(squares - means**2, floor)).sum(1) / 2


def _questions(model: HmmSet, units: Phones) -> list[list[str]]:
    """Sets of phones that sound alike, broadest first. Clustering finds them in any language."""
    from scipy.cluster.hierarchy import linkage

    points = (model.means[0, :, 0] / model.variances[0, :, 0].mean(0).sqrt()).cpu().numpy()
    groups = [[BOUNDARY if phone == SILENCE else phone] for phone in units.trees]
    merges = linkage(points.reshape(len(groups), -1), "ward")
    for one, other in merges[:, :2].astype(int):
        groups.append(groups[one] + groups[other])
    return groups[-2::-1]
