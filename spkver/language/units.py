"""What an HMM models, and which pdfs each word is spelled with."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from spkver.language.grammars import Grammar, prompt_grammar
from spkver.language.lexicon import SILENCE, Lexicon, Prompt
from spkver.language.networks import EDGE, Network, grammar_network
from spkver.language.vocabulary import digits, rivals
from spkver.serialization import storable

STATES_PER_PHONE = 3
BOUNDARY = "#"
"""The context of a phone at the edge of a word."""

_OPEN_VOWELS = ("AA", "AE", "AH", "AO", "AY", "EH", "ER", "OW")

Tree = int | list
"""A pdf, or a question: [0 for the left context or 1 for the right, phones, if so, if not]."""


@dataclass(frozen=True)
class Units:
    """Left-to-right units, silence among them."""

    lexicon: Lexicon

    @property
    def labels(self) -> list[tuple[str, int]]:
        """For each pdf, its unit and its place in that."""
        raise NotImplementedError

    @cached_property
    def numbered_labels(self) -> np.ndarray:
        """[pdfs, 2]: the `labels`, with a number for each unit."""
        numbers = {name: index for index, (name, _) in enumerate(self.labels)}
        return np.array([(numbers[name], place) for name, place in self.labels])

    def spell(self, word: str) -> list[tuple[int, ...]]:
        """The pdfs of each way to say a word."""
        raise NotImplementedError

    @property
    def silent(self) -> list[int]:
        """The pdfs that are not speech."""
        return list(self._pause)

    def knows(self, word: str) -> bool:
        return word in self.lexicon

    def rivals(self, prompt: Prompt) -> tuple[str, ...]:
        """The words that might have been said instead of a prompt's."""
        return tuple(filter(self.knows, rivals(self.lexicon, prompt)))

    @cached_property
    def pieces(self) -> dict[str, list[tuple[int, ...]]]:
        """The pdfs of each unit of speech, in each form that the words give it, commonest first."""
        forms: dict[str, Counter] = defaultdict(Counter)
        for word in filter(self.knows, self.lexicon.entries):
            for pdfs in self.spell(word):
                starts = [i for i, pdf in enumerate(pdfs) if self.labels[pdf][1] == 0]
                for first, stop in pairwise([*starts, len(pdfs)]):
                    forms[self.labels[pdfs[first]][0]][pdfs[first:stop]] += 1
        forms.pop(SILENCE, None)
        return {name: [pdfs for pdfs, _ in seen.most_common()] for name, seen in forms.items()}

    @property
    def hesitations(self) -> list[tuple[int, ...]]:
        """The pdfs of "um" and its like, if these units can spell them."""
        return []

    def network(self, prompt: Prompt) -> Network:
        """The words in order, each in any pronunciation, with optional silence around each."""
        return self.build(prompt_grammar(prompt, self.lexicon))

    def build(self, grammar: Grammar, spell: Callable | None = None) -> Network:
        return grammar_network(grammar, spell or self._spellings.__getitem__, self._pause)

    @cached_property
    def _pause(self) -> tuple[int, ...]:
        return tuple(pdf for pdf, (name, _) in enumerate(self.labels) if name == SILENCE)

    @cached_property
    def _spellings(self) -> dict[str, list[tuple[int, ...]]]:
        return _Spellings(self)


class _Spellings(dict):
    def __init__(self, units: Units) -> None:
        self.units = units

    def __missing__(self, word: str) -> list[tuple[int, ...]]:
        return self.setdefault(word, self.units.spell(word))


@storable
@dataclass(frozen=True)
class Phones(Units):
    """Three states to a phone. Each state's tree picks its pdf by the neighbours in the word."""

    trees: dict[str, list[Tree]]

    @classmethod
    def of(cls, lexicon: Lexicon) -> "Phones":
        """Monophones."""
        size = STATES_PER_PHONE
        return cls(
            lexicon, {p: [*range(size * i, size * (i + 1))] for i, p in enumerate(lexicon.phones)}
        )

    @cached_property
    def labels(self) -> list[tuple[str, int]]:
        found = {
            pdf: (phone, state)
            for phone, trees in self.trees.items()
            for state, tree in enumerate(trees)
            for pdf in _leaves(tree)
        }
        return [found[pdf] for pdf in range(len(found))]

    def spell(self, word: str) -> list[tuple[int, ...]]:
        return [self._pdfs(phones) for phones in self.lexicon.pronunciations(word)]

    @cached_property
    def hesitations(self) -> list[tuple[int, ...]]:
        """One state of a vowel, held, and then one of a nasal. No word is as still as that.

        They are the digits' states, since those are what a speaker's model has learnt.
        """
        if not {"AH", "M", "N"} <= self.trees.keys():
            return []
        spellings = [pdfs for word in digits(self.lexicon) for pdfs in self.spell(word)]
        middles = {p for pdfs in (*spellings, self._pdfs(["AH", "M"])) for p in pdfs[1::3]}
        vowels = [pdf for pdf in sorted(middles) if self.labels[pdf][0] in _OPEN_VOWELS]
        return [(vowel, self._pdfs(["AH", nasal])[-2]) for vowel in vowels for nasal in "MN"]

    def _pdfs(self, phones: list[str]) -> tuple[int, ...]:
        return tuple(
            _descend(tree, context)
            for phone, context in in_context(phones)
            for tree in self.trees[phone]
        )


@storable
@dataclass(frozen=True)
class OneState(Units):
    """Every prompt as one state, which makes an HMM a plain mixture."""

    @property
    def labels(self) -> list[tuple[str, int]]:
        return [("speech", 0)]

    def network(self, prompt: Prompt) -> Network:
        return _ONE_STATE


_ONE_STATE = Network([(0,)], [(EDGE, 0, 0.0), (0, EDGE, 0.0)])


def in_context(phones: list[str]) -> list[tuple[str, tuple[str, str]]]:
    """Each phone of a word with its left and right neighbours."""
    padded = [BOUNDARY, *phones, BOUNDARY]
    return [(phone, (padded[i], padded[i + 2])) for i, phone in enumerate(phones)]


def _descend(tree: Tree, context: tuple[str, str]) -> int:
    while isinstance(tree, list):
        side, phones, yes, no = tree
        tree = yes if context[side] in phones else no
    return tree


def _leaves(tree: Tree) -> list[int]:
    return [*_leaves(tree[2]), *_leaves(tree[3])] if isinstance(tree, list) else [tree]
