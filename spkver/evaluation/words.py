"""Errors of recognition, and of deciding whether to trust it."""

from collections import Counter
from collections.abc import Sequence
from operator import add
from typing import NamedTuple

Sentence = Sequence[str]


class WordErrors(NamedTuple):
    words: int = 0  # in the references
    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    sentences: int = 0
    wrong_sentences: int = 0

    @classmethod
    def of(cls, references: Sequence[Sentence], hypotheses: Sequence[Sentence]) -> "WordErrors":
        total = cls()
        for said, heard in zip(references, hypotheses, strict=True):
            edits = _edits(said, heard)
            total = cls(*map(add, total, (len(said), *edits, 1, any(edits))))
        return total

    @property
    def word_error(self) -> float:
        """In percent, as are the accuracies."""
        return 100 * (self.substitutions + self.insertions + self.deletions) / self.words

    @property
    def word_accuracy(self) -> float:
        return 100 - self.word_error

    @property
    def sentence_accuracy(self) -> float:
        return 100 * (1 - self.wrong_sentences / self.sentences)


def _edits(said: Sentence, heard: Sentence) -> tuple[int, int, int]:
    """Substitutions, insertions and deletions, at sclite's costs of 4, 3 and 3 and by its ties."""
    row = [(3 * j, 0, j, 0) for j in range(len(heard) + 1)]
    for word in said:
        above, row = row, [_plus(row[0], 3, 0, 0, 1)]
        for j, other in enumerate(heard):
            match = _plus(above[j], 4, 1, 0, 0) if word != other else above[j]
            steps = match, _plus(row[j], 3, 0, 1, 0), _plus(above[j + 1], 3, 0, 0, 1)
            row.append(min(steps, key=lambda step: step[0]))
    return row[-1][1:]


def _plus(cell: tuple, *step: int) -> tuple[int, int, int, int]:
    return tuple(map(add, cell, step))


class Verdicts(NamedTuple):
    """What became of recognised sentences, each as a percentage of all."""

    exact: float  # right, and accepted
    error: float  # wrong, and accepted
    detected: float  # wrong, and rejected
    rejected: float  # right, and rejected
    garbage: float  # filtered out beforehand, for having the wrong number of words

    @classmethod
    def of(
        cls,
        references: Sequence[Sentence],
        hypotheses: Sequence[Sentence],
        accepted: Sequence[bool],
    ) -> "Verdicts":
        kinds = Counter(
            (tuple(said) == tuple(heard), trusted) if len(said) == len(heard) else None
            for said, heard, trusted in zip(references, hypotheses, accepted, strict=True)
        )
        order = ((True, True), (False, True), (False, False), (True, False), None)
        return cls(*(100 * kinds[kind] / len(references) for kind in order))

    @property
    def trr(self) -> float:
        """True rejections, as a percentage of the wrong sentences; 100 if there are none."""
        wrong = self.error + self.detected + self.garbage
        return 100 * (1 - self.error / wrong) if wrong else 100.0

    @property
    def frr(self) -> float:
        """False rejections, as a percentage of the right sentences."""
        return 100 * self.rejected / (self.exact + self.rejected) if self.rejected else 0.0

    @property
    def cer(self) -> float:
        """Wrong decisions, as a percentage of all."""
        return 100 * (self.error + self.rejected) / sum(self)
