from dataclasses import replace
from math import exp

import pytest

from spkver.language.lexicon import Lexicon
from spkver.language.networks import EDGE
from spkver.language.units import Phones


def readings(units, prompt):
    """Each sequence of phones that the network allows, with its probability."""
    network = units.network(prompt)

    def onward(chain):
        for source, target, weight in network.links:
            if source == chain and target == EDGE:
                yield "", exp(weight)
            elif source == chain:
                own = " ".join(units.labels[pdf][0] for pdf in network.chains[target][::3])
                yield from ((f"{own} {rest}", exp(weight) * p) for rest, p in onward(target))

    return {phones.strip(): p for phones, p in onward(EDGE)}


def test_silences_are_optional_and_pronunciations_alternatives():
    found = readings(Phones.of(Lexicon.of([("a", "A"), ("a", "E I"), ("b", "B")])), ("a", "b"))
    pauses = ("", "sil")
    assert set(found) == {
        " ".join(f"{x} {a} {y} B {z}".split())
        for a in ("A", "E I")
        for x in pauses
        for y in pauses
        for z in pauses
    }
    assert sum(found.values()) == pytest.approx(1)


def test_the_thesis_pauses_only_between_pairs():
    lexicon = replace(Lexicon.built_in(), pause_in_numbers=False)
    found = readings(Phones.of(lexicon), lexicon.words("52 82"))
    assert max(found, key=len) == "sil F IH F T IY T UW sil EY T IY T UW sil"
