from itertools import product
from math import inf

import numpy as np
import pytest
import torch
from hmmlearn.hmm import GMMHMM
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from benchmarks import planted
from spkver import kernels
from spkver.kernels import Band, Trellis, cpu, reference
from spkver.language.networks import EDGE, Network, compile_graphs
from spkver.models.gmm import Gmm
from spkver.recognition.emissions import build_trellis
from tests.kernels.conftest import backend_named

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's log(0)

PDFS = 3


@pytest.fixture(scope="module", params=["reference", "cpu", "cuda", "cuda/large"])
def backend(request):
    """`cuda/large` gives every graph to the kernel for large ones."""
    return backend_named(request.param)


def random_network(rng):
    """Up to four states that may share pdfs, with arcs in any direction."""
    states = range(rng.integers(1, 5))
    pairs = [(a, b) for a, b in product([EDGE, *states], repeat=2) if a != b]
    links = [(a, b, -rng.exponential()) for a, b in pairs if rng.random() < 0.6]
    return Network([(rng.integers(PDFS),) for _ in states], links or [(EDGE, 0, 0.0)])


def random_case(seed, banded):
    rng = np.random.default_rng(seed)
    networks = [random_network(rng) for _ in range(3)]
    lengths = torch.from_numpy(rng.integers(0, 6, 3))
    table = torch.from_numpy(3 * rng.standard_normal((3, 5, PDFS))).float()
    log_stay = torch.from_numpy(rng.uniform(0.1, 0.9, PDFS)).log().float()
    trellis = Trellis.padded(compile_graphs(networks), table, lengths, log_stay)
    if banded:
        stop = trellis.band.stop
        early, late = torch.from_numpy(rng.integers(0, 2, (2, *stop.shape)))
        stop = (stop - early).clamp(min=0)
        trellis = trellis._replace(band=Band(late.minimum(stop), stop))
    rows = zip(networks, table, lengths.tolist(), *trellis.band, strict=True)
    return trellis, [all_paths(*row, log_stay.double()) for row in rows]


def all_paths(network, table, length, start, stop, log_stay):
    """Every possible state sequence and its score, from the network's own links."""
    weights = {(a, b): weight for a, b, weight in network.links}
    pdfs, paths = [pdf for (pdf,) in network.chains], {}
    for path in product(range(len(pdfs)), repeat=length) if length else ():
        score = weights.get((EDGE, path[0]), -inf)
        for t, (here, there) in enumerate(zip(path, [*path[1:], EDGE], strict=True)):
            stay = float(log_stay[pdfs[here]])
            leave = np.log1p(-np.exp(stay)) + weights.get((here, there), -inf)
            score += float(table[t, pdfs[here]]) + (stay if here == there else leave)
            score += 0 if start[here] <= t < stop[here] else -inf
        if score > -inf:
            paths[path] = score
    return paths


@given(seed=st.integers(0, 10**6), banded=st.booleans())
def test_forward_and_occupancies_agree_with_enumeration(backend, seed, banded):
    trellis, rows = random_case(seed, banded)
    totals = [np.logaddexp.reduce([-inf, *paths.values()]) for paths in rows]
    occupancies, stays = torch.zeros(3, PDFS, 5), torch.zeros(trellis.offsets.shape)
    for b, paths in enumerate(rows):
        for path, score in paths.items():
            for t, state in enumerate(path):
                occupancies[b, trellis.graphs.pdfs[b, state], t] += np.exp(score - totals[b])
                stays[b, state] += np.exp(score - totals[b]) * (path[t + 1 : t + 2] == (state,))

    expected = (torch.tensor(totals), occupancies.flatten(), stays)
    assert_close(tuple(backend.forward_backward(trellis)), expected, atol=1e-4, rtol=0)
    assert_close(backend.forward(trellis, False), expected[0], atol=1e-4, rtol=0)


@given(seed=st.integers(0, 10**6), banded=st.booleans(), beam=st.sampled_from([0.0, 2.0]))
def test_viterbi_agrees_with_enumeration(backend, seed, banded, beam):
    trellis, rows = random_case(seed, banded)
    log_best, found, band = backend.viterbi(trellis, beam)
    assert_close(backend.forward(trellis, True), log_best)
    for b, paths in enumerate(rows):
        best = max(paths.values(), default=-inf)
        assert float(log_best[b]) == pytest.approx(best, abs=1e-4)
        path = tuple(state for state in found[b].tolist() if state >= 0)
        assert paths.get(path, -inf) == pytest.approx(best, abs=1e-4)
        near = [path for path, score in paths.items() if score > best - beam - 1e-6]
        for state in range(band.start.shape[1]):
            times = [t for path in near for t, own in enumerate(path) if own == state]
            assert band.start[b, state] == min(times, default=0)
            assert band.stop[b, state] == max(times, default=-1) + 1


@given(seed=st.integers(0, 10**6), banded=st.booleans(), cells=st.integers(1, 20))
def test_a_row_searched_in_blocks_is_as_if_whole(seed, banded, cells):
    trellis, _ = random_case(seed, banded)
    whole = cpu.forward_backward(trellis), cpu.viterbi(trellis, 2.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spkver.kernels.cpu.trellis._MOST_CELLS", cells)
        assert_close((cpu.forward_backward(trellis), cpu.viterbi(trellis, 2.0)), whole)


def test_agrees_with_hmmlearn(backend):
    rng, states = np.random.default_rng(0), 4
    peer = GMMHMM(states, 3, covariance_type="diag")
    peer.startprob_ = rng.dirichlet(np.ones(states))
    peer.transmat_ = rng.dirichlet(np.ones(states), states)
    peer.weights_ = rng.dirichlet(np.ones(3), states)
    peer.means_, peer.covars_ = rng.normal(size=(states, 3, 2)), rng.uniform(0.5, 2, (states, 3, 2))
    x = rng.normal(size=(40, 2))

    log_leave = np.log1p(-peer.transmat_.diagonal())  # hmmlearn's paths end anywhere, for free
    links = [(EDGE, s, np.log(peer.startprob_[s])) for s in range(states)]
    links += [(s, EDGE, -log_leave[s]) for s in range(states)]
    links += [
        (a, b, np.log(peer.transmat_[a, b]) - log_leave[a])
        for a, b in product(range(states), repeat=2)
        if a != b
    ]
    model = Gmm(
        *(torch.tensor(p[None]) for p in (np.log(peer.weights_), peer.means_, peer.covars_))
    )
    trellis = Trellis.padded(
        compile_graphs([Network([(s,) for s in range(states)], links)]),
        model(torch.tensor(x)),
        torch.tensor([40]),
        torch.tensor(np.log(peer.transmat_.diagonal())),
    )
    log_total, occupancies, _ = backend.forward_backward(trellis)
    assert float(log_total) == pytest.approx(peer.score(x), abs=1e-3)
    np.testing.assert_allclose(occupancies.view(states, 40).T, peer.predict_proba(x), atol=1e-4)
    log_best, path, _ = backend.viterbi(trellis, 0.0)
    assert float(log_best) == pytest.approx(peer.decode(x)[0], abs=1e-3)
    assert path[0].tolist() == peer.decode(x)[1].tolist()


def test_prompts_of_unequal_length_agree_with_the_reference(backend):
    model = planted.random_hmm(2, 4, stay=0.4)
    trellis, _ = build_trellis(
        model, next(planted.speak(model, [0] * 3, words=3).batches(planted.UNITS.network))
    )
    assert_close(
        backend.forward_backward(trellis), reference.forward_backward(trellis), atol=1e-4, rtol=0
    )
    assert_close(backend.viterbi(trellis, 10.0), reference.viterbi(trellis, 10.0))


def test_ten_thousand_frames_keep_their_occupancy():
    model = planted.random_hmm(2, 39, stay=0.995)
    batch = next(planted.speak(model, [0], words=8).batches(planted.UNITS.network))
    assert batch.frames.longest > 10_000
    trellis, _ = build_trellis(model, batch)
    log_total, occupancies, _ = kernels.forward_backward(trellis)
    assert_close(log_total, reference.forward(trellis, False), atol=1e-2, rtol=0)
    assert float(occupancies.double().sum()) == pytest.approx(batch.frames.longest, abs=0.1)


@given(seed=st.integers(0, 10**6), beam=st.sampled_from([0.5, 3.0]))
def test_a_beam_keeps_only_paths_that_never_fall_behind(backend, seed, beam):
    trellis, rows = random_case(seed, banded=False)
    narrow = trellis._replace(beam=beam)
    log_best, found, _ = backend.viterbi(narrow, 0.0)
    assert_close(log_best, reference.forward(narrow, True), atol=1e-4, rtol=0)
    assert_close(
        backend.forward_backward(narrow), reference.forward_backward(narrow), atol=1e-4, rtol=0
    )
    for paths, score, path in zip(rows, log_best.tolist(), found.tolist(), strict=True):
        assert paths.get(tuple(s for s in path if s >= 0), -inf) == pytest.approx(score, abs=1e-4)
    assert_close(backend.forward(trellis._replace(beam=1e3), True), backend.forward(trellis, True))


def test_a_beam_drops_a_slow_starter(backend):
    links = [(EDGE, 0, 0.0), (EDGE, 1, 0.0), (0, EDGE, 0.0), (1, EDGE, 0.0)]
    table = torch.tensor([[[0.0, -5.0], [-9.0, 0.0]]])
    graphs = compile_graphs([Network([(0,), (1,)], links)])
    trellis = Trellis.padded(graphs, table, torch.tensor([2]), torch.full((2,), -0.7))
    assert backend.viterbi(trellis._replace(beam=6.0), 0.0).path.tolist() == [[1, 1]]
    assert backend.viterbi(trellis._replace(beam=4.0), 0.0).path.tolist() == [[0, 0]]


def test_arcs_are_counted_as_often_as_their_states_are_left(backend):
    model = planted.random_hmm(1, 2, stay=0.3)
    batch = next(planted.speak(model, [0, 0], words=2).batches(planted.UNITS.network))
    trellis, _ = build_trellis(model, batch)
    expected = torch.zeros(trellis.graphs.targets[trellis.graph].shape)
    reference.forward_backward(trellis, expected)
    found = torch.zeros_like(expected, device=backend.device)
    backend.forward_backward(trellis, found)
    assert expected.sum() > 20
    assert_close(found.cpu(), expected, atol=1e-3, rtol=1e-3)
