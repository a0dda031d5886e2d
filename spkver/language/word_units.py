"""Units larger than a phone, for small vocabularies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import log

from spkver.errors import InputError
from spkver.language.grammars import Grammar
from spkver.language.lexicon import SILENCE
from spkver.language.networks import EDGE, Network
from spkver.language.units import STATES_PER_PHONE, Units
from spkver.serialization import storable

_FILLER = "filler"
_DIGIT_STATES, _PAUSE_STATES = 10, 8
_LOG_FILLER = log(0.1)


@storable
@dataclass(frozen=True)
class Words(Units):
    """A model for each word, with as many states as its phones would have."""

    vocabulary: tuple[str, ...]

    @cached_property
    def labels(self) -> list[tuple[str, int]]:
        return [(name, state) for name, size in self._sizes().items() for state in range(size)]

    def spell(self, word: str) -> list[tuple[int, ...]]:
        return [self._pdfs(word, word)]

    def knows(self, word: str) -> bool:
        return word in self.vocabulary

    def nearest(self, phones: Units) -> list[int]:
        """For each pdf, the one of `phones` that lies as far through its word or pause."""
        nearest: dict[int, int] = {}
        pauses = [self._pdfs("", name) for name in (SILENCE, _FILLER)]
        pairs = [
            (pdfs, phones.spell(word)[0]) for word in self.vocabulary for pdfs in self.spell(word)
        ]
        for pdfs, theirs in [*pairs, *((pdfs, tuple(phones.silent)) for pdfs in pauses)]:
            nearest |= {pdf: theirs[i * len(theirs) // len(pdfs)] for i, pdf in enumerate(pdfs)}
        return [nearest[pdf] for pdf in range(len(nearest))]

    def _sizes(self) -> dict[str, int]:
        phones = {word: len(self.lexicon.pronunciations(word)[0]) for word in self.vocabulary}
        return {name: STATES_PER_PHONE * count for name, count in ({SILENCE: 1} | phones).items()}

    def _pdfs(self, word: str, *names: str) -> tuple[int, ...]:
        if word and not self.knows(word):
            raise InputError(f"'{word}' has no model: the background speech never says it")
        return tuple(
            pdf for wanted in names for pdf, (name, _) in enumerate(self.labels) if name == wanted
        )


@storable
@dataclass(frozen=True)
class HalfDigits(Words):
    """Each half of a digit has two models: for beside a pause (#), and for beside speech (+).

    A digit may also take its one "noisy" model, and a pause may hold fillers between silences.
    Any state inside a unit may be skipped.
    """

    @property
    def silent(self) -> list[int]:
        return list(self._pdfs("", SILENCE, _FILLER))

    def spell(self, word: str) -> list[tuple[int, ...]]:
        halves = (self._pdfs(word, a + word, word + b) for a, b in product("#+", repeat=2))
        return [*halves, self._pdfs(word, word)]

    def build(self, grammar: Grammar, spell: Callable | None = None) -> Network:
        plain = super().build(grammar, spell)
        chains, links, words = plain.chains, plain.links, plain.words

        def fits(mark: str, neighbour: int) -> bool:
            return mark != ("+" if neighbour == EDGE or not words[neighbour] else "#")

        links = [
            (a, b, weight)
            for a, b, weight in links
            if (a == EDGE or fits(self.labels[chains[a][-1]][0][-1], b))
            and (b == EDGE or fits(self.labels[chains[b][0]][0][0], a))
        ]
        pauses = [index for index, word in enumerate(words) if not word]
        for filler, pause in enumerate(pauses, len(chains)):
            links += [(pause, filler, _LOG_FILLER), (filler, pause, 0.0)]
        fillers = [self._pdfs("", _FILLER)] * len(pauses)
        return Network(chains + fillers, links, [*words, *[""] * len(pauses)], skips=True)

    def _sizes(self) -> dict[str, int]:
        names = (
            form.format(word)
            for word in self.vocabulary
            for form in ("#{}", "+{}", "{}#", "{}+", "{}")
        )
        return dict.fromkeys((SILENCE, _FILLER), _PAUSE_STATES) | dict.fromkeys(
            names, _DIGIT_STATES
        )
