"""The kernels beside the machine's matrix-product rate, and beside Python libraries."""

import logging
import warnings
from functools import partial

import numpy as np
import torch
from dtaidistance import dtw_ndim
from hmmlearn.hmm import GMMHMM
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM
from sklearn.mixture import GaussianMixture
from torchgmm.bayes import GaussianMixture as TorchMixture

from benchmarks import planted
from benchmarks.harness import fastest
from spkver import kernels
from spkver.estimation.statistics import accumulate
from spkver.estimation.updates import baum_welch
from spkver.frontend.features import Features
from spkver.language.networks import EDGE, Network
from spkver.language.units import OneState
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Phrases
from spkver.scoring.templates import warping_distances

DIM = 39


def phrases_of(pieces: list[torch.Tensor]) -> Phrases:
    return Phrases(Features.of(pieces), [()] * len(pieces))


def compared(name: str, ours: float, **peers: float) -> None:
    others = ", ".join(f"{peer} {seconds / ours:.0f}x slower" for peer, seconds in peers.items())
    print(f"{name}: {1e3 * ours:.1f} ms; {others}", flush=True)


def kernel_rates() -> None:
    """A Gaussian on a frame is 4 operations a dimension, and 8 with its sums."""
    square = torch.randn(3000, 3000)
    sgemm = 2 * 3000**3 / fastest(lambda: square @ square)
    print(f"large sgemm: {sgemm / 1e9:.0f} GFLOP/s")
    model = planted.random_hmm(80, DIM)
    batch = next(planted.speak(model, [0] * 100).batches(planted.UNITS.network))
    trellis, runs = build_trellis(model, batch)
    operands, ones = (model.gaussians(), batch.frames.features), torch.ones(runs.cells)
    ubm = planted.random_hmm(1024, DIM).gaussians()
    work = {
        "log_likelihoods": (partial(kernels.log_likelihoods, *operands, runs), 80 * runs.cells),
        "moments": (
            partial(kernels.moments, *operands, runs, trellis.emissions, ones, 1),
            160 * runs.cells,
        ),
        "shortlist": (partial(kernels.shortlist, ubm, operands[1], 5), 1024 * len(operands[1])),
    }
    for name, (call, gaussians) in work.items():
        print(f"{name}: {4 * DIM * gaussians / fastest(call) / sgemm:.0%} of that")
    cells = int((trellis.band.stop - trellis.band.start).sum())
    for name in ("viterbi", "forward_backward"):
        seconds = fastest(partial(getattr(kernels, name), trellis))
        print(f"{name}: {1e9 * seconds / cells:.1f} ns a cell")


def mixture_em() -> None:
    """A peer's iteration is the difference between fitting with one and with two."""
    model = planted.random_hmm(256, DIM).of_pdfs(torch.tensor([0]))
    means = model.means[0, 0]
    x = means[torch.randint(256, (100_000,))] + torch.randn(100_000, DIM)
    batches = list(phrases_of(x.split(500)).batches(OneState(planted.LEXICON).network))

    def scikit(iterations: int) -> None:
        options = {"init_params": "random_from_data", "means_init": means.numpy(), "tol": 0}
        GaussianMixture(256, covariance_type="diag", max_iter=iterations, **options).fit(x.numpy())

    def torchgmm(iterations: int) -> None:
        trainer = {"max_epochs": iterations, "enable_progress_bar": False}
        TorchMixture(256, init_means=means, convergence_tolerance=0, trainer_params=trainer).fit(x)

    def pomegranate(iterations: int) -> None:
        parts = [Normal(mean, torch.ones(DIM), covariance_type="diag") for mean in means]
        GeneralMixtureModel(parts, max_iter=iterations, tol=0).fit(x)

    peers = {
        own.__name__: fastest(partial(own, 2), 2) - fastest(partial(own, 1), 2)
        for own in (scikit, torchgmm, pomegranate)
    }
    ours = fastest(lambda: baum_welch(model, accumulate(model, batches), torch.tensor(1e-3)))
    compared("an EM iteration, 100,000 frames and 256 Gaussians", ours, **peers)


def forward_backward() -> None:
    """60 states of 8 Gaussians from left to right, on 40 phrases of unequal length."""
    model = planted.random_hmm(8, DIM)
    pieces = [torch.randn(int(length), DIM) for length in torch.randint(200, 500, (40,))]
    network = Network([tuple(range(60))], [(EDGE, 0, 0.0), (0, EDGE, 0.0)])
    phrases, first = phrases_of(pieces), torch.eye(60)[0]
    steps = 0.8 * torch.eye(60) + 0.2 * torch.eye(60).roll(1, 1)
    weights, means, variances = model.log_weights[0].exp(), model.means[0], model.variances[0]

    peer = GMMHMM(60, 8, covariance_type="diag")
    peer.startprob_, peer.transmat_, peer.weights_ = first.numpy(), steps.numpy(), weights.numpy()
    peer.means_, peer.covars_ = means.numpy(), variances.numpy()
    states = [
        GeneralMixtureModel(
            [Normal(*own, covariance_type="diag") for own in zip(*state, strict=True)]
        )
        for state in zip(means, variances, strict=True)
    ]
    dense = DenseHMM(states, edges=steps, starts=first, ends=torch.full((60,), 1 / 60))
    padded = torch.nn.utils.rnn.pad_sequence(pieces, batch_first=True)  # its fastest way

    def ours() -> None:
        for batch in phrases.batches(lambda _: network):
            kernels.forward_backward(build_trellis(model, batch)[0])

    compared(
        "forward-backward with emissions",
        fastest(ours),
        hmmlearn=fastest(lambda: peer.score_samples(torch.cat(pieces), list(map(len, pieces))), 1),
        pomegranate=fastest(lambda: dense.predict_proba(padded), 2),
    )


def warping() -> None:
    """Every pair of 80 templates. dtaidistance runs its C code on all cores."""
    pieces = [torch.randn(int(length), DIM) for length in torch.randint(60, 110, (80,))]
    frames, (one, other) = phrases_of(pieces).frames(range(80)), torch.triu_indices(80, 80, 1)
    series = [own.numpy().astype(np.double) for own in pieces]
    ours = fastest(lambda: warping_distances(frames.rows(one), frames.rows(other)))
    compared(
        "DTW", ours, dtaidistance=fastest(lambda: dtw_ndim.distance_matrix_fast(series, ndim=DIM))
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for benchmark in (kernel_rates, mixture_em, forward_backward, warping):
        benchmark()
