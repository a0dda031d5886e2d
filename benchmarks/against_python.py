"""The kernels beside the machine's matrix-product rate, and beside Python libraries."""

import logging
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from dtaidistance import dtw_ndim
from hmmlearn.hmm import GMMHMM
from pomegranate.distributions import Normal
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.hmm import DenseHMM
from sklearn.mixture import GaussianMixture

from benchmarks import planted
from benchmarks.harness import fastest
from spkver import Gmm, Hmm, kernels
from spkver.frontend.features import Features
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Phrases
from spkver.scoring.templates import warping_distances

DIM, ITERATIONS = 39, 5


def phrases_of(pieces: list[torch.Tensor]) -> Phrases:
    return Phrases(Features.of(pieces), [()] * len(pieces))


def compared(name: str, ours: Callable, **peers: Callable) -> None:
    """Small work is repeated more often."""

    def seconds(work: Callable) -> float:
        return fastest(work, min(200, 1 + int(0.5 / fastest(work, 1))))

    best = seconds(ours)
    others = ", ".join(f"{peer} {seconds(work) / best:.1f}x" for peer, work in peers.items())
    print(f"| {name} | {1e3 * best:.2f} ms | {others} |", flush=True)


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


def mixtures(frames: int, gaussians: int) -> None:
    """Each library starts from the same mixture, and gets float32 frames."""
    model = planted.random_hmm(gaussians, DIM)
    gmm = Gmm(model.log_weights[0, 0], model.means[0, 0], model.variances[0, 0])
    x, (weights, means, variances) = gmm.sample(frames), _parameters(gmm)
    start = {"weights_init": weights, "means_init": means, "precisions_init": 1 / variances}
    options = {"covariance_type": "diag", "init_params": "random_from_data", "tol": 0}
    scikit = GaussianMixture(gaussians, max_iter=ITERATIONS, **start, **options)
    torch_peer = _pomegranate_mixture(weights, means, variances)
    size = f"{frames:,} frames, {gaussians} Gaussians"
    compared(
        f"{ITERATIONS} EM iterations, {size}",
        lambda: gmm.refit(x, ITERATIONS, tolerance=0),
        scikit=lambda: scikit.fit(x.numpy()),
        pomegranate=lambda: _pomegranate_mixture(weights, means, variances).fit(x),
    )
    compared(
        f"log-likelihoods, {size}",
        lambda: gmm(x),
        scikit=lambda: scikit.score_samples(x.numpy()),
        pomegranate=lambda: torch_peer.log_probability(x),
    )


def chains(sequences: int, states: int, gaussians: int, length: int = 250) -> None:
    """A left-to-right HMM of mixtures."""
    model = planted.random_hmm(gaussians, DIM).of_pdfs(torch.arange(states))
    emissions = Gmm(model.log_weights[0], model.means[0], model.variances[0])
    first, steps = (
        torch.eye(states)[0],
        0.8 * torch.eye(states) + 0.2 * torch.eye(states).roll(1, 1),
    )
    hmm, times = Hmm(steps, emissions, first), torch.arange(length)
    x = emissions.sample(sequences * length).view(sequences, length, states, DIM)
    x = x[:, times, times * states // length]

    numpy_peer, parameters = (
        GMMHMM(states, gaussians, covariance_type="diag"),
        _parameters(emissions),
    )
    numpy_peer.startprob_, numpy_peer.transmat_ = first.numpy(), steps.numpy()
    numpy_peer.weights_, numpy_peer.means_, numpy_peer.covars_ = parameters
    by_state = [_pomegranate_mixture(*state) for state in zip(*parameters, strict=True)]
    torch_peer = DenseHMM(by_state, steps, first, torch.full((states,), 1 / states))
    flat, size = (x.flatten(0, 1).numpy(), [length] * sequences), f"{sequences * length:,} frames"
    compared(
        f"forward-backward, {size}, {states} states of {gaussians}",
        lambda: hmm.posteriors(x),
        hmmlearn=lambda: numpy_peer.score_samples(*flat),
        pomegranate=lambda: torch_peer.predict_proba(x),
    )
    compared(
        f"Viterbi, {size}, {states} states of {gaussians}",
        lambda: hmm.viterbi(x),
        hmmlearn=lambda: numpy_peer.decode(*flat),
        pomegranate=lambda: torch_peer.viterbi(x),
    )


def _parameters(gmm: Gmm) -> tuple[np.ndarray, ...]:
    weights = gmm.log_weights.double().softmax(-1)
    return weights.numpy(), gmm.means.numpy(), gmm.variances.numpy()


def _pomegranate_mixture(*parameters: np.ndarray) -> GeneralMixtureModel:
    weights, means, variances = (torch.tensor(table).float() for table in parameters)
    parts = [Normal(*pair, covariance_type="diag") for pair in zip(means, variances, strict=True)]
    return GeneralMixtureModel(parts, weights, max_iter=ITERATIONS, tol=-torch.inf)


def warping(length: int = 85) -> None:
    """Every pair of 80 templates. dtaidistance runs its C code on all cores, only in float64.

    Its band is made as large as ours, which holds a third of the cells.
    """
    pieces = list(torch.randn(80, length, DIM))
    frames, (one, other) = phrases_of(pieces).frames(range(80)), torch.triu_indices(80, 80, 1)
    series, window = np.array(pieces, np.double), round(length * (1 - (2 / 3) ** 0.5))
    peer = partial(dtw_ndim.distance_matrix_fast, series, ndim=DIM, window=window)
    for dtype in (torch.float64, torch.float32):
        typed = frames._replace(features=frames.features.to(dtype))
        ours = partial(warping_distances, typed.rows(one), typed.rows(other))
        compared(f"DTW of {len(one):,} pairs in {dtype}", ours, dtaidistance=peer)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    kernel_rates()
    for size in ((1000, 8), (1000, 64), (100_000, 256)):
        mixtures(*size)
    for size in ((4, 5, 2), (40, 60, 8)):
        chains(*size)
    warping()
