"""Strings of digits, made by joining recordings of single ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

import numpy as np

from spkver.data.audio import read_audio
from spkver.data.corpus import Corpus
from spkver.data.designs import all_against_all
from spkver.data.kaldi import read_data_directory, write_data_directory
from spkver.data.protocol import Models, Protocol
from spkver.errors import InputError


def join_words(
    corpus: Corpus, protocol: Protocol, root: Path, length: int, tests: int, seed: int
) -> tuple[Corpus, Protocol]:
    """Write a data directory of strings of `length` recordings, each from one speaker and list.

    Background and enrolment recordings are each used about once. Each client gets so many `tests`.
    """
    rng, known = Random(seed), corpus.utterances
    strings: dict[str, list[str]] = {}

    def joined(kind: str, lists: Models, count: int = 0) -> Models:
        names: Models = {}
        for speaker, spoken in lists.items():
            order = rng.sample(spoken, len(spoken)) * (length + 1)
            for index in range(count or -(-len(spoken) // length)):
                names.setdefault(speaker, []).append(name := f"{speaker}-{kind}{index:03}")
                strings[name] = (
                    rng.choices(spoken, k=length) if count else order[index * length :][:length]
                )
        return names

    background = joined("b", corpus.by_speaker(protocol.background))
    enroll = joined(
        "e", {known[enrolment[0]].speaker: enrolment for enrolment in protocol.enroll.values()}
    )
    tested = joined("t", corpus.by_speaker(protocol.tests), tests)
    heard = cache(lambda name: read_audio(known[name].source))
    rate = heard(protocol.tests[0]).rate

    def speech() -> Iterator[tuple[str, str, str, np.ndarray]]:
        for name, parts in strings.items():
            if any(heard(part).rate != rate for part in parts):
                raise InputError(f"{name}: only recordings of one sample rate can be joined")
            text = " ".join(known[part].text for part in parts)
            yield (
                name,
                known[parts[0]].speaker,
                text,
                np.concatenate([heard(p).samples for p in parts]),
            )

    write_data_directory(root, speech(), rate)
    new = replace(read_data_directory(root), genders=corpus.genders)
    names = [name for spoken in background.values() for name in spoken]
    return new, Protocol(names, enroll, all_against_all(new, enroll, tested))
