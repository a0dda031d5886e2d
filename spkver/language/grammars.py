"""What may be said: automata over words."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from spkver.language.lexicon import Lexicon, Prompt


class Grammar(NamedTuple):
    """Sentences are the paths from node 0 to a final node. A pause may fall at a node."""

    arcs: Sequence[tuple[int, int, str, float]]  # from, to, word, log weight
    finals: Sequence[int]
    fluent: Sequence[int] = ()  # nodes that allow no pause


def prompt_grammar(prompt: Prompt, lexicon: Lexicon) -> Grammar:
    """These words and no others."""
    fluent = [node for node, pair in enumerate(pairwise(prompt), 1) if lexicon.fluent(*pair)]
    return Grammar([(i, i + 1, word, 0.0) for i, word in enumerate(prompt)], [len(prompt)], fluent)
