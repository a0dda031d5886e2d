"""What may be said: automata over words."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

from spkver.errors import InputError
from spkver.language.lexicon import Lexicon, Prompt

MOST_ARCS = 500


class Grammar(NamedTuple):
    """Sentences are the paths from node 0 to a final node. A pause may fall at a node."""

    arcs: Sequence[tuple[int, int, str, float]]  # from, to, word, log probability
    finals: Sequence[int]
    fluent: Sequence[int] = ()  # nodes that allow no pause

    def weighted(self, language_weight: float, insertion_penalty: float) -> "Grammar":
        arcs = [
            (a, b, word, language_weight * p - insertion_penalty) for a, b, word, p in self.arcs
        ]
        return self._replace(arcs=arcs)


def prompt_grammar(prompt: Prompt, lexicon: Lexicon) -> Grammar:
    """These words and no others."""
    fluent = [node for node, pair in enumerate(pairwise(prompt), 1) if lexicon.fluent(*pair)]
    return Grammar([(i, i + 1, word, 0.0) for i, word in enumerate(prompt)], [len(prompt)], fluent)


def loop(words: Collection[str]) -> Grammar:
    """Any number of these words, or none."""
    _check_size(len(words))
    return Grammar([(0, 0, word, -log(len(words))) for word in words], [0])


def sequence(words: Collection[str], count: int) -> Grammar:
    """So many of these words."""
    _check_size(count * len(words))
    return Grammar([(i, i + 1, w, -log(len(words))) for i in range(count) for w in words], [count])


def one_of(prompts: Collection[Prompt], count: int = 1) -> Grammar:
    """So many of these phrases. Those that begin alike share their first words."""
    arcs: dict[tuple, float] = {}
    nodes: dict[tuple, int] = {(slot, ()): slot for slot in range(count + 1)}
    for slot in range(count):
        for prompt in prompts:
            path = [nodes.setdefault((slot, prompt[:i]), len(nodes)) for i in range(len(prompt))]
            for source, target, word in zip(path, [*path[1:], slot + 1], prompt, strict=True):
                arcs[source, target, word] = -log(len(prompts)) * (source == slot)
            _check_size(len(arcs))
    return Grammar([(a, b, word, weight) for (a, b, word), weight in arcs.items()], [count])


def _check_size(arcs: int) -> None:
    if not 0 < arcs <= MOST_ARCS:
        raise InputError(f"a grammar may have from 1 to {MOST_ARCS} word arcs")
