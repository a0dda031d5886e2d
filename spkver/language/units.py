"""What an HMM models, and which pdfs each word is spelled with."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from spkver.language.grammars import Grammar, prompt_grammar
from spkver.language.lexicon import SILENCE, Lexicon, Prompt
from spkver.language.networks import EDGE, Network, grammar_network
from spkver.language.vocabulary import rivals
from spkver.storage import storable

STATES_PER_PHONE = 3
BOUNDARY = "#"
"""The context of a phone at the edge of a word."""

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
        """The pdfs of each unit of speech, in each form that the lexicon's words give it."""
        forms = defaultdict(set)
        for word in filter(self.knows, self.lexicon.entries):
            for pdfs in self.spell(word):
                starts = [i for i, pdf in enumerate(pdfs) if self.labels[pdf][1] == 0]
                for first, stop in pairwise([*starts, len(pdfs)]):
                    forms[self.labels[pdfs[first]][0]].add(pdfs[first:stop])
        return {name: sorted(own) for name, own in forms.items() if name != SILENCE}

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
        return [
            tuple(
                _descend(tree, context)
                for phone, context in in_context(phones)
                for tree in self.trees[phone]
            )
            for phones in self.lexicon.pronunciations(word)
        ]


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
