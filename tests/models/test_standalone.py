"""`Gmm`, `Hmm` and `Mllr` on plain tensors."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture
from torch import nn
from torch.testing import assert_close

from spkver import Gmm, Hmm, InputError, Mllr
from spkver.kernels import operators


def mixtures(*shape, dim=3, spread=3.0):
    means = spread * torch.randn(*shape, dim)
    return Gmm(torch.randn(shape).log_softmax(-1), means, torch.rand_like(means) + 0.5)


def chain(states=3, gaussians=2):
    transitions = torch.rand(states, states) * (torch.rand(states, states) < 0.6)
    transitions += 0.1 * torch.eye(states).roll(1, 1)
    transitions /= transitions.sum(1, keepdim=True)
    initial, final = torch.randn(states).softmax(0), torch.rand(states)
    return Hmm(transitions, mixtures(states, gaussians, spread=1), initial, final)


def test_em_is_scikit_learns():
    start = mixtures(4).double()
    frames = mixtures(4, spread=1).double().sample(500)
    peer = GaussianMixture(4, covariance_type="diag", reg_covar=0, max_iter=3, tol=0)
    peer.weights_init, peer.means_init = start.log_weights.softmax(0).numpy(), start.means.numpy()
    peer.precisions_init = 1 / start.variances.numpy()
    start = start.replace(means=start.means / 4)
    peer.means_init = start.means.numpy()
    with pytest.warns(UserWarning, match="converge"):
        peer.fit(frames.numpy())
    model = start.refit(frames, iterations=3, tolerance=0)
    assert model.means.dtype == torch.float64
    assert_close(model(frames).numpy(), peer.score_samples(frames.numpy()), atol=1e-5, rtol=0)
    assert_close(
        model.posteriors(frames).numpy(), peer.predict_proba(frames.numpy()), atol=1e-5, rtol=0
    )


@given(st.integers(0, 999))
def test_a_fit_is_as_likely_as_the_planted_mixture(seed):
    torch.manual_seed(seed)
    truth = Gmm(torch.zeros(4).log_softmax(0), 20 * torch.eye(4), torch.rand(4, 4) + 0.5)
    frames = truth.sample(400) + 1000 * (seed % 2)
    model = Gmm.fit(frames.numpy(), gaussians=4, seed=seed)
    assert model(frames).mean() > truth(frames - 1000 * (seed % 2)).mean()


@pytest.mark.parametrize("frames", [torch.ones(50, 2), torch.eye(3), torch.randn(9, 1)])
def test_degenerate_frames_give_numbers(frames):
    assert Gmm.fit(frames, 3)(frames).isfinite().all()
    assert Hmm.fit(frames, states=3)(frames).isfinite()


@pytest.mark.parametrize(
    ("shape", "expected"), [((4,), (7, 5)), ((2, 4), (7, 5, 2)), ((6, 2, 4), (6, 7, 5, 2))]
)
def test_a_mixture_has_only_the_axes_that_it_is_given(shape, expected):
    model = mixtures(*shape)
    assert model(torch.randn(7, 5, 3)).shape == expected
    assert model.sample(9).shape == (9, *shape[:-1], 3)
    assert repr(model).endswith("gaussians=4, dim=3)")


@given(st.integers(0, 999))
def test_an_hmm_of_any_topology_agrees_with_enumeration(seed):
    torch.manual_seed(seed)
    model, frames, lengths = chain(), torch.randn(2, 4, 3), torch.tensor([4, 2])
    frames[1, 2:] = torch.nan
    counts, best = model.counts(frames, lengths), model.viterbi(frames, lengths)
    transitions = torch.zeros(3, 3)
    for row, length in enumerate(lengths.tolist()):
        table, paths = model.emissions(frames[row, :length]), [*product(range(3), repeat=length)]
        scores = torch.stack(
            [
                model.log_initial[path[0]]
                + sum(model.log_transitions[step] for step in pairwise(path))
                + table[range(length), path].sum()
                + model.log_final[path[-1]]
                for path in paths
            ]
        )
        assert_close(model(frames, lengths)[row], scores.logsumexp(0))
        assert best.states[row].tolist() == [*paths[scores.argmax()], *[-1] * (4 - length)]
        visits = nn.functional.one_hot(torch.tensor(paths), 3).float()
        shares = scores.softmax(0)
        assert_close(
            model.posteriors(frames, lengths)[row, :length],
            torch.einsum("p,pts->ts", shares, visits),
            atol=1e-5,
            rtol=0,
        )
        transitions += torch.einsum("p,pti,ptj->ij", shares, visits[:, :-1], visits[:, 1:])
    assert_close(counts.transitions, transitions, atol=1e-5, rtol=0)


def test_baum_welch_is_hmmlearns():
    model = chain(gaussians=1)
    model = Hmm(model.log_transitions.exp(), model.emissions)
    frames, _ = model.sample(5, 80)
    peer = GaussianHMM(
        3, n_iter=3, tol=0, init_params="", covars_prior=0, covars_weight=0, min_covar=0
    )
    peer.startprob_, peer.transmat_ = (
        np.full(3, 1 / 3),
        model.log_transitions.double().softmax(1).numpy(),
    )
    peer.means_, peer.covars_ = (
        p[:, 0].double().numpy() for p in (model.emissions.means, model.emissions.variances)
    )
    peer.fit(frames.flatten(0, 1).double().numpy(), [80] * 5)
    found = model.refit(frames, iterations=3, tolerance=0)
    np.testing.assert_allclose(found.log_transitions.exp(), peer.transmat_, atol=1e-3)
    np.testing.assert_allclose(found.emissions.means[:, 0], peer.means_, atol=1e-3)


def test_a_left_to_right_fit_keeps_its_order_and_its_zeros():
    topology = torch.tensor([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])
    frames = torch.tensor([5.0] * 10 + [-5.0] * 30 + [0.0] * 20)[:, None] + torch.randn(8, 60, 1)
    model = Hmm.fit(frames, transitions=topology)
    assert_close(model.emissions.means.flatten(), torch.tensor([5.0, -5, 0]), atol=0.3, rtol=0)
    assert (model.log_transitions > -torch.inf).equal(topology > 0)


def test_any_module_may_emit_and_learns_through_the_forward_score():
    emissions = nn.Sequential(nn.Linear(3, 3), nn.LogSoftmax(-1))
    model = Hmm(chain().log_transitions.exp(), emissions).double().trainable()
    names, values = zip(*model.named_parameters(), strict=True)

    def scores(frames, *values):
        return torch.func.functional_call(
            model, dict(zip(names, values, strict=True)), (frames, [5, 3])
        )

    assert torch.autograd.gradcheck(
        scores, (torch.randn(2, 5, 3).double().requires_grad_(), *values)
    )


def test_descent_keeps_a_model_valid_and_its_state_loads():
    model, frames = chain().trainable(), torch.randn(4, 20, 3)
    optimizer, before = torch.optim.Adam(model.parameters(), 0.3), model(frames).sum()
    possible = model.log_transitions.isfinite()
    for _ in range(10):
        optimizer.zero_grad()
        (-model(frames).sum()).backward()
        optimizer.step()
    assert model(frames).sum() > before and model.log_transitions.isfinite().equal(possible)
    assert_close(model.emissions.log_weights.exp().sum(1), torch.ones(3))
    other = chain().trainable()
    other.load_state_dict(model.state_dict())
    assert_close(other(frames), model(frames))
    assert model.refit(frames, iterations=2)(frames).isfinite().all()


@pytest.mark.parametrize("kind", ["gmm", "hmm"])
def test_mllr_finds_a_planted_map_of_the_means(kind):
    model = (
        mixtures(12, spread=20)
        if kind == "gmm"
        else chain(4, 3).with_emissions(mixtures(4, 3, spread=20))
    )
    planted = torch.cat([torch.randn(3, 1) / 2, torch.eye(3) + torch.randn(3, 3) / 100], 1)
    classes = torch.zeros(1, 12, dtype=torch.long)
    speaker = Mllr(planted[None, None], classes)(model)
    frames = speaker.sample(4000) if kind == "gmm" else speaker.sample(20, 200)[0]
    assert_close(Mllr.fit(model, frames).matrices[0, 0].float(), planted, atol=0.08, rtol=0)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Gmm.fit(torch.randn(3, 2), 4),
        lambda: Gmm.fit(torch.randn(30), 2),
        lambda: Gmm.fit(torch.full((30, 2), torch.nan), 2),
        lambda: Gmm(torch.zeros(2), torch.zeros(3, 4), torch.ones(3, 4)),
        lambda: Hmm(torch.ones(3, 3), mixtures(3, 1)),
        lambda: Hmm(torch.eye(2), mixtures(3, 1))(torch.randn(1, 5, 3)),
        lambda: Hmm.fit(torch.randn(2, 5, 3)),
        lambda: chain()(torch.randn(2, 5, 4)),
        lambda: chain()(torch.randn(2, 5, 3), [5]),
        lambda: chain()(torch.randn(2, 5, 3), [5, 6]),
        lambda: Mllr.fit(mixtures(2), torch.randn(9, 3))(mixtures(3)),
    ],
)
def test_misuse_is_named(misuse):
    with pytest.raises(InputError):
        misuse()


@pytest.mark.parametrize("name", ["log_likelihoods", "forward", "forward_backward", "viterbi"])
def test_opcheck(name):
    model, frames = chain(), torch.randn(2, 6, 3)
    operands = model._operands(frames, torch.tensor([6, 4]))
    if name == "log_likelihoods":
        operands = frames[0], *model.emissions.gaussians()
    if name in ("log_likelihoods", "forward_backward"):
        operands = [o.clone().requires_grad_(o.is_floating_point()) for o in operands]
    torch.library.opcheck(getattr(operators, name), tuple(operands))


def test_whole_graphs_compile():
    model, frames, lengths = chain().trainable(), torch.randn(2, 6, 3), torch.tensor([6, 4])
    adapt = Mllr(torch.randn(1, 2, 3, 4), torch.tensor([[0, 1]] * 3))

    def work(frames):
        adapted = adapt(model.emissions)(frames)
        return (
            model(frames, lengths),
            model.viterbi(frames, lengths).states,
            model.posteriors(frames),
            adapted,
        )

    found = []
    for function in (work, torch.compile(work, fullgraph=True, backend="aot_eager")):
        results = function(frames)
        found.append((results, torch.autograd.grad(results[0].sum(), [*model.parameters()])))
    assert_close(*found)
