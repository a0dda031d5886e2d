import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture
from torch.testing import assert_close

from benchmarks import planted
from spkver.batching import batch_size
from spkver.estimation.growth import merged, split
from spkver.estimation.statistics import accumulate
from spkver.estimation.updates import baum_welch, map_adapt
from spkver.frontend.features import Features
from spkver.language.units import OneState
from spkver.recognition.phrases import Phrases

FLOOR = torch.tensor(1e-6)


def mixture_case(seed):
    """A mixture, the same in scikit-learn, some frames and their statistics."""
    model = planted.random_hmm(4, 3, seed).of_pdfs(torch.tensor([0]))
    x = model.means[0, 0, 0] + 1.5 * torch.randn(
        600, 3, generator=torch.Generator().manual_seed(seed)
    )
    weights, means, variances = (
        own[0, 0].double().numpy()
        for own in (model.log_weights.exp(), model.means, model.variances)
    )
    peer = GaussianMixture(4, covariance_type="diag", reg_covar=0, max_iter=1, tol=1e9)
    peer.set_params(
        weights_init=weights / weights.sum(), means_init=means, precisions_init=1 / variances
    )
    phrases = Phrases(Features.of(x.split(250)), [()] * 3)
    return (
        model,
        peer.fit(x.double()),
        accumulate(model, phrases.batches(OneState(planted.LEXICON).network)),
    )


@settings(max_examples=8)
@given(seed=st.integers(0, 999))
def test_an_em_step_agrees_with_scikit_learn(seed):
    model, peer, statistics = mixture_case(seed)
    new = baum_welch(model, statistics, FLOOR)
    np.testing.assert_allclose(new.log_weights[0, 0].exp(), peer.weights_, atol=1e-4)
    np.testing.assert_allclose(new.means[0, 0], peer.means_, atol=1e-3)
    np.testing.assert_allclose(new.variances[0, 0], peer.covariances_, atol=1e-3)


def test_map_is_reynoldss_interpolation():
    model, peer, statistics = mixture_case(1)
    new = map_adapt(model, statistics, FLOOR, 16.0, ("means", "variances", "weights"))
    counts = 600 * peer.weights_[:, None]
    share, old, spread = (
        counts / (counts + 16),
        model.means[0, 0].numpy(),
        model.variances[0, 0].numpy(),
    )
    means = share * peer.means_ + (1 - share) * old
    squares = share * (peer.covariances_ + peer.means_**2) + (1 - share) * (spread + old**2)
    np.testing.assert_allclose(new.means[0, 0], means, atol=1e-3)
    np.testing.assert_allclose(new.variances[0, 0], squares - means**2, atol=1e-3)
    weights = (counts[:, 0] + 16 * model.log_weights[0, 0].exp().numpy()) / 616
    np.testing.assert_allclose(new.log_weights[0, 0].exp(), weights, atol=1e-4)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    parameters=st.sets(
        st.sampled_from(["means", "variances", "weights", "transitions"]), min_size=1
    ),
)
def test_likelihood_never_falls_and_only_chosen_parameters_move(seed, parameters):
    batches = list(
        planted.speak(planted.random_hmm(2, 3, seed), [0] * 8).batches(planted.UNITS.network)
    )
    start = model = planted.random_hmm(2, 3, seed + 1)
    totals = []
    for _ in range(5):
        statistics = accumulate(model, batches)
        totals.append(statistics.log_likelihood_per_frame)
        model = baum_welch(model, statistics, torch.tensor(0.01), parameters)
    assert min(np.diff(totals)) > -1e-5
    names = {
        "means": "means",
        "variances": "variances",
        "weights": "log_weights",
        "transitions": "log_stay",
    }
    assert {
        own for own, name in names.items() if not getattr(model, name).equal(getattr(start, name))
    } == parameters


def test_statistics_add_whatever_the_batches():
    model = planted.random_hmm(3, 5)
    phrases, owners = planted.speak(model, [0] * 6), torch.tensor([0, 1, 2, 0, 1, 2])
    together = accumulate(model, phrases.batches(planted.UNITS.network), owners)
    with batch_size(1):
        apart = accumulate(model, phrases.batches(planted.UNITS.network), owners)
    assert_close(vars(together), vars(apart), atol=1e-3, rtol=1e-4)
    assert_close(
        together.counts.sum(),
        torch.tensor(float(phrases.features.lengths.sum())).double(),
        atol=0.01,
        rtol=0,
    )


def test_a_state_grows_only_as_far_as_its_data_allows():
    model = planted.random_hmm(1, 2).of_pdfs(torch.arange(3))
    model = split(model.replace(occupancy=torch.tensor([[5.0, 65, 900]])), 8, 20, seed=0)
    assert model.sizes.tolist() == [1, 3, 8]
    assert_close(model.log_weights.exp().sum(2), torch.ones(1, 3))
    both = merged([model, model])
    assert both.log_weights[0, 1].isfinite().tolist() == [True] * 6 + [False] * 10
    x = torch.randn(9, 2)
    assert_close(both(x), model(x))


def test_a_mixtures_statistics_are_those_of_a_search_through_its_one_state():
    model = planted.random_hmm(3, 2).of_pdfs(torch.arange(2))
    phrases = Phrases(Features.of(torch.randn(n, 2) for n in (30, 0, 1)), [()] * 3)
    batches = list(phrases.batches(OneState(planted.LEXICON).network))
    searched, direct = (
        accumulate(own, batches, torch.arange(3)) for own in (model, model.of_pdfs(torch.arange(1)))
    )
    assert direct.phrases.tolist() == searched.phrases.tolist() == [1, 0, 1]
    assert_close(direct.log_likelihood, searched.log_likelihood, atol=1e-3, rtol=0)
    assert_close(direct.stays, searched.stays[:, :1], atol=1e-3, rtol=0)
