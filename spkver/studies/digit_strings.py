"""A corpus as strings of digits."""

from dataclasses import replace
from pathlib import Path

from spkver.data.joining import join_words
from spkver.data.protocol import utterances_of
from spkver.errors import InputError
from spkver.language.vocabulary import digits
from spkver.pipeline.task import Task

_SHORTEST = 3  # digits in a string


def digit_strings(task: Task, folder: Path, length: int, tests: int, seed: int) -> Task:
    """The task with only digit strings as its tests, and a trial of each against its speaker.

    If its tests are single digits, strings of `length` are joined in `folder`: so many `tests`
    for each client.
    """
    protocol, words = task.protocol, set(digits(task.lexicon))
    if all(len(task.prompt(name)) == 1 for name in protocol.tests):
        phrased = any(len(task.prompt(name)) > 1 for name in protocol.background)
        to_join = replace(protocol, background=[]) if phrased else protocol
        corpus, joined = join_words(task.corpus, to_join, folder, length, tests, seed)
        protocol = replace(joined, background=protocol.background) if phrased else joined
        task = Task.of(task.corpus | corpus, task.lexicon, protocol)
    trials = [
        trial
        for trial in protocol.trials
        if trial.target and is_string(task.prompt(trial.utterance), words)
    ]
    if not trials:
        raise InputError(f"no test is a single digit, or a string of {_SHORTEST} or more")
    return Task.of(task.corpus, task.lexicon, replace(protocol, trials=trials))


def is_string(prompt: tuple[str, ...], words: set[str]) -> bool:
    return len(prompt) >= _SHORTEST and set(prompt) <= words


def unseen_strings(task: Task) -> list[str]:
    """All digit strings by the clients, who are new to the background model."""
    words = set(digits(task.lexicon))
    names = [*utterances_of(task.protocol.enroll), *task.protocol.tests]
    return [name for name in names if is_string(task.prompt(name), words)]
