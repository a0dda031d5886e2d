import numpy as np
import torch

from benchmarks import planted
from spkver.estimation.tying import grow_trees, tie_states
from spkver.language.lexicon import Lexicon
from spkver.language.units import Phones


def frames(count, mean):
    return np.array([count, count * mean, count * (mean**2 + 1.0)])


def test_the_tree_finds_the_context_that_matters():
    seen = {(left, right): frames(200, 3.0 * (right in "MN")) for left in "AB" for right in "MST"}
    (tree,) = grow_trees([seen], [["A"], ["M", "N"], ["S"], ["M"]], 2, np.array([0.01]))
    assert tree == [1, ["M", "N"], 0, 1]

    units = Phones(Lexicon.of([("unseen", "X N")]), {"X": [tree], "N": [2]})
    assert units.spell("unseen") == [(0, 2)]


def test_rare_contexts_stay_tied():
    seen = {("A", "M"): frames(20, 9.0), ("A", "S"): frames(900, 0.0)}
    assert grow_trees([seen], [["M"]], 5, np.array([0.01])) == [0]


def test_tied_states_start_as_their_monophones():
    model = planted.random_hmm(1, 4)
    tied, units = tie_states(
        model, planted.UNITS, planted.speak(model, [0] * 90), 70, torch.full((4,), 0.01)
    )
    assert len(units.labels) == 70
    for word in planted.DIGITS:
        (new,), (old,) = units.spell(word), planted.UNITS.spell(word)
        assert tied.means[0, list(new)].equal(model.means[0, list(old)])
