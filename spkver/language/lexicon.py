"""Words and their phones."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from spkver.errors import InputError
from spkver.language.numbers import ENGLISH_PRONUNCIATIONS, number_words
from spkver.tables import read_lines

SILENCE = "sil"
STATES_PER_PHONE = 3
SILENCE_PDFS = tuple(range(STATES_PER_PHONE))


class Lexicon:
    """Pronunciations by word, whatever its case. Phone `i` owns pdfs `3i` to `3i + 2`."""

    def __init__(self, entries: Iterable[tuple[str, Iterable[str]]]) -> None:
        self.pronunciations: dict[str, list[tuple[str, ...]]] = {}
        for word, spelling in entries:
            known = self.pronunciations.setdefault(_fold(word), [])
            phones = tuple(SILENCE if phone.lower() == SILENCE else phone for phone in spelling)
            if phones not in known:
                known.append(phones)
        used = {phone for known in self.pronunciations.values() for p in known for phone in p}
        self.phones = (SILENCE, *sorted(used - {SILENCE}))
        self._pdfs: dict[str, list[tuple[int, ...]]] = {}

    @classmethod
    def read(cls, path: Path) -> "Lexicon":
        """A word and its phones on each line. CMUdict's `WORD(2)` and stress marks are dropped."""
        entries = []
        for line in read_lines(path):
            if line.key.startswith((";;;", "#")):
                continue
            spelling = re.sub(r"\s#\s.*", "", " ".join(line.fields))
            if not spelling:
                raise line.error(f"{line.key} has no phones; separate them with spaces")
            if re.match(r"[01]\.\d+\s", spelling):
                raise line.error(f"{line.fields[0]} is a probability; give only the phones")
            phones = re.sub(r"\b([AEIOU][AEHORWY])[012]\b", r"\1", spelling).split()
            entries.append((re.sub(r"(?<=.)\(\d+\)$", "", line.key), phones))
        if not entries:
            raise InputError(f"{path}: no words")
        return cls(entries)

    @classmethod
    def english_numbers(cls) -> "Lexicon":
        """The words of 0 to 99."""
        return cls.of(ENGLISH_PRONUNCIATIONS)

    @classmethod
    def of(cls, spellings: Mapping[str, Iterable[str]]) -> "Lexicon":
        """From `{"zero": ["Z IH R OW", "Z IY R OW"]}`."""
        return cls((word, one.split()) for word, own in spellings.items() for one in own)

    def __contains__(self, word: str) -> bool:
        return word in self.pronunciations

    @property
    def pdf_count(self) -> int:
        return STATES_PER_PHONE * len(self.phones)

    def words(self, text: str) -> list[str]:
        """The words of a prompt. What the lexicon lacks loses its punctuation and numerals."""
        words: list[str] = []
        for token in _fold(text).split():
            for part in [token] if token in self else re.findall(r"[\w']+", token):
                words += number_words(part) if part.isdecimal() and part not in self else [part]
        return words

    def pdfs(self, word: str) -> list[tuple[int, ...]]:
        """The pdfs of each pronunciation's states."""
        if word not in self._pdfs:
            self._pdfs[word] = [
                tuple(
                    STATES_PER_PHONE * self.phones.index(p) + s for p in one for s in SILENCE_PDFS
                )
                for one in self.pronunciations[word]
            ]
        return self._pdfs[word]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
