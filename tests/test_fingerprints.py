import sys
import threading
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType

import numpy as np
import pytest
import torch

from spkver import InputError
from spkver.fingerprints import Fingerprints

CODE = """
import functools, helpers
from helpers import scale
OFFSET = 1

@functools.cache
def inner(x):
    return scale(x) + OFFSET

class Part:
    def run(self, x, power=2):
        return [inner(y) ** power + helpers.shift(y) for y in x]

def unrelated():
    return "label"
"""
HELPERS = """
def scale(x):
    return 3 * x

def shift(x):
    return x + 5

def unused():
    return 7
"""


def of(*values):
    return Fingerprints().of(*values)


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("OFFSET = 1", "OFFSET = 2", True),
        ("3 * x", "4 * x", True),
        ("x + 5", "x - 5", True),
        ("power=2", "power=3", True),
        ('"label"', '"title"', False),
        ("return 7", "return 8", False),
        ("class Part:", "\n\nclass Part:  # moved down", False),
    ],
)
def test_only_the_code_that_would_run_counts(monkeypatch, old, new, matters):
    def key(edit):
        for name, source in (("helpers", HELPERS), ("mine", CODE)):
            monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
            exec(edit(source), vars(module))
        return of(module.Part())

    assert (key(str) != key(lambda source: source.replace(old, new))) == matters


class Opaque:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return "Opaque()"


@pytest.mark.parametrize(
    "wrap",
    [
        Opaque,
        lambda n: Opaque(Opaque({"a": {n}})),
        lambda n: np.r_[np.zeros(5000), n, np.zeros(5000)],
        lambda n: torch.tensor([n], dtype=torch.bfloat16),
        lambda n: partial(max, n),
        lambda n: lambda: n,
        lambda n: [("a", 0)] * 99 + [("a", n)],
        lambda n: np.random.default_rng(n),
    ],
)
def test_values_count_by_their_contents(wrap):
    assert of(wrap(1)) == of(wrap(1)) != of(wrap(2))


def test_what_cannot_be_seen_into_is_refused_unless_it_is_set_aside():
    with pytest.raises(InputError, match=r"cannot see into a _thread\.lock"):
        of(Opaque(threading.Lock()))

    @dataclass
    class Part:
        size: int
        lock: object = field(default_factory=threading.Lock, compare=False)

        @cached_property
        def table(self):
            return threading.Lock()

    used = Part(1)
    assert used.table and of(used) == of(Part(1)) != of(Part(2))
