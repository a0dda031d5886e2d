"""Words and their phones."""

import lzma
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from types import ModuleType

from spkver.errors import InputError, complain, listed
from spkver.language import english, spanish
from spkver.serialization import storable
from spkver.settings import LexiconSettings
from spkver.tables import NOT_CSV, read_records

SILENCE = "sil"
MOST_WORDS = 300  # in one prompt
_SMALL = 2000  # words

Prompt = tuple[str, ...]
"""Words that a lexicon knows."""


@storable
@dataclass(frozen=True)
class Lexicon:
    """Pronunciations by word, whatever its case, and how typed text becomes words."""

    entries: dict[str, list[str]]  # {"zero": ["Z IH R OW", "Z IY R OW"]}
    language: str = "en"
    rules: bool = False  # pronounce other words by Spanish spelling
    digit_by_digit: bool = False
    pause_in_numbers: bool = True
    packed: bytes = b""  # a dictionary of more words, opened only when one is looked for

    @classmethod
    def of(cls, entries: Iterable[tuple[str, str]]) -> "Lexicon":
        """From pairs of a word and its phones."""
        known: dict[str, list[str]] = {}
        for word, spelling in entries:
            phones = " ".join(SILENCE if p.lower() == SILENCE else p for p in spelling.split())
            if phones not in known.setdefault(_fold(word), []):
                known[_fold(word)].append(phones)
        spanish_numbers = {"uno", "dos"} <= known.keys() and "three" not in known  # CMUdict has all
        return cls(known, "es" if spanish_numbers else "en")

    @classmethod
    def read(cls, path: Path) -> "Lexicon":
        """A word and its phones on each line. CMUdict's `WORD(2)` and stress marks are dropped."""
        entries = []
        for line in read_records(path):
            if line.key.startswith((";;;", "#")):
                continue
            # Without a comment, HTK's output symbol, and the optional pause that HTK adds.
            spelling = re.sub(r"\s#\s.*|^\[\S*\]\s|\ssp$", "", " ".join(line.fields))
            if not spelling:
                complain(line.error(f"{line.key} has no phones; separate them with spaces"))
            elif re.search("[,;]", spelling):
                complain(line.error(NOT_CSV))
            elif re.match(r"[01]\.\d+\s", spelling):
                complain(line.error(f"{line.fields[0]} is a probability; give only the phones"))
            else:
                phones = re.sub(r"\b([AEIOU][AEHORWY])[012]\b", r"\1", spelling)
                entries.append((re.sub(r"(?<=.)\(\d+\)$", "", line.key), phones))
        if not entries:
            raise InputError(f"{path}: no words")
        return cls.of(entries)

    @classmethod
    def built_in(cls, language: str = "en") -> "Lexicon":
        """The numbers to 99 in English, or any word in Spanish."""
        return cls(_LANGUAGES[language].PRONUNCIATIONS, language, rules=language == "es")

    def configured(self, settings: LexiconSettings) -> "Lexicon":
        keep = None if settings.alternatives else 1
        return Lexicon(
            {word: spellings[:keep] for word, spellings in self.entries.items()},
            settings.language or self.language,
            self.rules,
            settings.digit_by_digit,
            settings.pause_in_numbers,
        )

    def trimmed(self, prompts: Iterable[Prompt]) -> "Lexicon":
        """A whole dictionary cut down to these prompts' words and the numbers."""
        if len(self.entries) <= _SMALL:
            return self
        used = {word for prompt in prompts for word in prompt}
        used |= set(_LANGUAGES[self.language].PRONUNCIATIONS)
        return replace(
            self, entries={w: spellings for w, spellings in self.entries.items() if w in used}
        )

    def with_packed(self, entries: dict[str, list[str]]) -> "Lexicon":
        lines = (f"\n{word}\t{','.join(entries[word])}" for word in sorted(entries))
        return replace(self, packed=lzma.compress("".join([*lines, "\n"]).encode()))

    def __or__(self, other: "Lexicon") -> "Lexicon":
        """With the words of `other` that this one lacks."""
        return replace(self, entries=other.entries | self.entries, rules=self.rules or other.rules)

    def __contains__(self, word: str) -> bool:
        return bool(self._listed(word) or (self.rules and spanish.pronounce(word)))

    def pronunciations(self, word: str) -> list[list[str]]:
        return [spelling.split() for spelling in self._listed(word)] or [spanish.pronounce(word)]

    @cached_property
    def phones(self) -> tuple[str, ...]:
        """Silence, and then the others in order."""
        used = {
            phone
            for known in self.entries.values()
            for spelling in known
            for phone in spelling.split()
        }
        return (SILENCE, *sorted(used.union(spanish.PHONES if self.rules else ()) - {SILENCE}))

    @cached_property
    def numbers(self) -> list[Prompt]:
        """The readings of 00 to 99 that it has."""
        whole = replace(self, digit_by_digit=False)
        readings = (whole.words(f"{number:02}") for number in range(100))
        return [reading for reading in readings if all(word in self for word in reading)]

    @cached_property
    def digits(self) -> list[str]:
        """The words of 0 to 9, known or not."""
        return [self.words(str(digit))[0] for digit in range(10)]

    def fluent(self, word: str, following: str) -> bool:
        """Whether no pause may part two words."""
        language = _LANGUAGES[self.language]
        return not self.pause_in_numbers and word in language.TENS and following in language.DIGITS

    def words(self, text: str) -> Prompt:
        """The words of a text. What the lexicon lacks loses its punctuation and numerals."""
        words: list[str] = []
        for token in _fold(text).split():
            if token in self.entries or (not token.isalnum() and self._is_compound(token)):
                words.append(token)
                continue
            for part in re.findall(r"\w+(?:'\w+)*", token):
                for word in self._read(part) if part.isdecimal() else [part]:
                    words.append(word if word in self.entries else self._aliases.get(word, word))
        return tuple(words)

    def prompts(self, texts: Iterable[tuple[str, str]]) -> dict[str, Prompt]:
        """The words by text, from names and texts. All unknown words are refused at once."""
        prompts, unknown = {}, {}
        for name, text in texts:
            prompts[text] = words = self.words(text)
            if not 0 < len(words) <= MOST_WORDS:
                size = f"more than {MOST_WORDS}" if words else "no"
                complain(InputError(f"the prompt of {name} has {size} words"))
            for place, word in enumerate(words, 1):
                if word not in self and word not in unknown:
                    unknown[word] = f"'{word}' (word {place} of {name})"
        if unknown:
            complain(InputError(f"not in the lexicon: {listed(unknown.values(), 100)}"))
        return prompts

    def _listed(self, word: str) -> list[str]:
        if word in self.entries or not self.packed:
            return self.entries.get(word, [])
        return _looked_up(self.packed, word)

    def _is_compound(self, token: str) -> bool:
        """Such as "x-ray", whose parts the dictionary may lack."""
        parts = re.findall(r"\w+(?:'\w+)*", token)
        return not all(part.isdecimal() or part in self for part in parts) and token in self

    def _read(self, numeral: str) -> list[str]:
        """Two digits are a number, unless the first is 0; more are read one by one."""
        if numeral in self.entries or all(digit in self.entries for digit in numeral):
            return [numeral] if numeral in self.entries else list(numeral)
        whole = len(numeral) == 2 and int(numeral[0]) and not self.digit_by_digit
        say = _LANGUAGES[self.language].number_words
        return [word for part in ([numeral] if whole else numeral) for word in say(int(part))]

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """Other ways to type a word: without its accents, if no other word is spelled so."""
        plain: dict[str, list[str]] = {}
        for word in self.entries:
            if not word.isascii():
                plain.setdefault(spanish.without_accents(word), []).append(word)
        aliases = {key: words[0] for key, words in plain.items() if len(words) == 1}
        return aliases | ({"oh": "zero"} if "OW" in self.entries.get("zero", ()) else {})


_LANGUAGES: dict[str, ModuleType] = {"en": english, "es": spanish}


@lru_cache(1024)
def _looked_up(packed: bytes, word: str) -> list[str]:
    text, key = _unpacked(packed), f"\n{word}\t"
    start = text.find(key) + len(key)
    return text[start : text.index("\n", start)].split(",") if start >= len(key) else []


@lru_cache(2)
def _unpacked(packed: bytes) -> str:
    return lzma.decompress(packed).decode()


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().replace("\u2019", "'")
