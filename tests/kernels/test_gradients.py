"""The kernels work in float32, so `gradcheck` takes wide steps, and float64 torch the fine ones."""

import pytest
import torch
from torch.autograd import grad, gradcheck
from torch.distributions import Normal
from torch.testing import assert_close

from spkver import kernels
from spkver.estimation import mllr
from spkver.estimation.mllr_plans import plan_transforms
from spkver.estimation.regression_tree import build_tree
from spkver.estimation.statistics import accumulate
from spkver.estimation.updates import map_adapt
from spkver.kernels import Runs, Trellis, gradients, reference
from spkver.language.networks import EDGE, Network, compile_graphs
from spkver.models.gmm import Gmm
from spkver.models.hmm_set import HmmSet
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Batch, Frames

pytestmark = pytest.mark.filterwarnings("ignore:Input #", "ignore::RuntimeWarning")
STEPS = {"eps": 1e-2, "atol": 2e-3, "rtol": 1e-2, "nondet_tol": 1e-4}
LINKS = [(EDGE, 0, -0.3), (EDGE, 1, -1.0), (0, 1, 0.0), (1, 2, -0.5), (1, EDGE, -1.0), (2, EDGE, 0)]
GRAPHS = compile_graphs([Network([(0,), (1, 2), (0,)], LINKS)] * 2)  # two states share pdf 0


def tracked(*tensors):
    return tuple(own.requires_grad_() for own in tensors)


def mixtures(speakers=1):
    log_weights = torch.randn(1, 3, 2).log_softmax(2)
    return tracked(log_weights, torch.randn(speakers, 3, 2, 2), 1 + torch.rand(1, 3, 2, 2))


def batch_of(features):
    """Two phrases of six and five frames."""
    rows = torch.arange(2)
    return Batch(Frames(features, 6 * rows, 6 - rows, 6), GRAPHS, rows, rows)


def test_gradcheck_of_the_mixture_likelihood():
    assert gradcheck(
        lambda x, *own: Gmm(*own)(x), (*tracked(torch.randn(5, 2)), *mixtures(2)), **STEPS
    )


def test_every_backends_gradient_is_that_of_float64_torch(backend):
    (x,), (log_weights, means, variances) = tracked(torch.randn(9, 2)), mixtures(2)
    log_weights.data[0, 1, 1] = -torch.inf
    inputs, weights = (x, log_weights, means, variances), torch.randn(2, 3, 9)
    runs = Runs.of(torch.arange(2)[:, None], torch.arange(3), torch.tensor(0), torch.tensor(9))
    found = gradients.log_likelihoods(backend, Gmm(*inputs[1:]).gaussians(), x, runs)
    normal = Normal(means.double()[:, :, None], variances.double().sqrt()[:, :, None])
    expected = (normal.log_prob(x[:, None]).sum(4) + log_weights[:, :, None]).logsumexp(3)
    assert_close(
        grad(found @ weights.flatten(), inputs),
        grad((expected * weights).sum(), inputs),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("best", [False, True])
def test_gradcheck_of_the_forward_score(best):
    def score(table, log_stay):
        return kernels.forward(Trellis.padded(GRAPHS, table, torch.tensor([6, 5]), log_stay), best)

    assert gradcheck(
        score, tracked(torch.randn(2, 6, 3), torch.tensor([-0.4, -0.7, -1.0])), **STEPS
    )


def test_the_gradient_of_the_occupancies_is_that_of_the_unrolled_recursion(backend):
    """The recursion is written out densely, so that autograd can go through it twice."""
    table, log_stay = tracked(torch.randn(2, 6, 3), torch.tensor([-0.4, -0.7, -1.0]))
    weights, pdfs = torch.randn(2, 6, 3), [0, 1, 2, 0]
    stay = log_stay.double().exp()[pdfs]
    onward = torch.tensor([0.0, 0.0, -0.5]).exp() * (1 - stay[:3])
    steps, total = stay.diag() + onward.diag(1), 0
    for row in table.double().exp():
        past = torch.tensor([-0.3, -1.0, -torch.inf, -torch.inf]).exp() * row[0, pdfs]
        for frame in row[1:]:
            past = past @ steps * frame[pdfs]
        total += (
            (past * (1 - stay) * torch.tensor([-torch.inf, -torch.inf, -1, 0]).exp()).sum().log()
        )
    (expected,) = grad(total, table, create_graph=True)

    trellis = Trellis.padded(GRAPHS, table, torch.tensor([6, 6]), log_stay)
    found = gradients.forward_backward(backend, trellis).occupancies.view(2, 3, 6).mT
    assert_close(found, expected, atol=1e-5, rtol=0)
    slopes = [grad((own * weights).sum(), (table, log_stay)) for own in (found, expected)]
    assert_close(*slopes, atol=1e-3, rtol=0)


def test_a_row_with_no_path_passes_no_gradient():
    table, log_stay = tracked(torch.randn(2, 6, 3), torch.tensor([-0.4, -0.7, -1.0]))
    for best in (False, True):
        scores = kernels.forward(
            Trellis.padded(GRAPHS, table, torch.tensor([6, 1]), log_stay), best
        )
        of_table, of_stay = grad(scores.sum(), (table, log_stay))
        assert scores[1] == -torch.inf and not of_table[1].any() and of_stay.isfinite().all()
        assert_close(of_table[0].sum(1), torch.ones(6))


@pytest.mark.parametrize("method", ["map", "mllr"])
def test_gradcheck_from_enrolment_to_the_score(method):
    owners = torch.arange(2)

    def scores(enrolment, tests, log_stay, *parameters):
        background = HmmSet(*parameters, log_stay, torch.full((1, 3), 50.0))
        statistics = accumulate(background, [batch_of(enrolment)], owners)
        if method == "map":
            changed = ("means", "variances", "weights", "transitions")
            models = map_adapt(background, statistics, torch.tensor(1e-3), 2.0, changed)
        else:
            plan = plan_transforms(statistics, tree, min_frames=1)
            models = mllr.estimate_mllr(background, statistics, plan, 4.0)(background)
        return kernels.forward(build_trellis(models, batch_of(tests), owners.flip(0))[0])

    parameters, log_stay = mixtures(), torch.tensor([[-0.4, -0.7, -1.0]])
    with torch.no_grad():
        tree = build_tree(HmmSet(*parameters, log_stay, torch.full((1, 3), 50.0)), 1, ())
    inputs = (*tracked(torch.randn(11, 2), torch.randn(11, 2), log_stay), *parameters)
    assert all(own.abs().max() > 0.05 for own in grad(scores(*inputs).sum(), inputs))
    assert gradcheck(scores, inputs, **STEPS)


def test_gradients_change_no_value_and_spare_the_reference_search(monkeypatch):
    monkeypatch.delattr(reference, "forward_backward")
    monkeypatch.delattr(reference, "log_likelihoods")
    model = HmmSet(*mixtures(), torch.full((1, 3), -0.5), torch.ones(1, 3))
    batch = batch_of(torch.randn(11, 2))
    with torch.no_grad():
        plain = accumulate(model, [batch])
    found = accumulate(model, [batch])
    assert_close(vars(found), vars(plain), atol=1e-5, rtol=1e-5)
    assert grad(found.sums.square().sum(), model.means)[0].any()


def test_gradcheck_of_shortlisted_scores():
    chosen = torch.tensor([[0], [1], [1]], dtype=torch.int32)
    runs = Runs.of(*torch.tensor([[0, 1], [0, 0], [0, 1], [3, 2]]))

    def scores(x, *own):
        return kernels.shortlisted(Gmm(*own).gaussians(), x, runs, chosen)

    assert gradcheck(scores, (*tracked(torch.randn(3, 2)), *mixtures(2)), **STEPS)
