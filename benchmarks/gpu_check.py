"""Check the CUDA paths against the reference and the CPU, then time them, on synthetic input.

Runs on Python 3.12 with torch 2.11, and needs neither Hydra nor an audio library.
"""

import argparse
from collections.abc import Callable
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch
from torch.testing import assert_close

from benchmarks import planted
from benchmarks.gpu_paths import check_paths, time_from_audio
from spkver import kernels
from spkver.cache import Cache, caching
from spkver.devices import choose_device, wait_for
from spkver.evaluation.metrics import Roc
from spkver.frontend.mfcc import Mfcc
from spkver.frontend.padding import masked
from spkver.kernels import reference
from spkver.language.grammars import sequence
from spkver.recognition.emissions import build_trellis
from spkver.settings import FrontendSettings, Settings


def timed(device: torch.device, work: Callable[[], Any], warm: bool = True) -> tuple[Any, float]:
    if warm:
        work()
    wait_for(device)
    start, result = perf_counter(), work()
    wait_for(device)
    return result, perf_counter() - start


def check_kernels(device: torch.device, phrases: int, mixtures: int) -> None:
    model = planted.random_hmm(mixtures, 39)
    spoken = planted.speak(model, [0] * phrases, device=str(device))
    batch = next(spoken.batches(planted.UNITS.network))
    gaussians = model.to(device).gaussians()
    trellis, runs = build_trellis(model, batch)
    occupancies = kernels.forward_backward(trellis).occupancies
    calls = {
        "log_likelihoods": (gaussians, batch.frames.features, runs),
        "log_densities": (
            gaussians,
            batch.frames.features,
            runs.singles(occupancies.nonzero()[:, 0]),
        ),
        "moments": (gaussians, batch.frames.features, runs, trellis.emissions, occupancies, 1),
        "forward": (trellis, False),
        "forward_backward": (trellis,),
        "viterbi": (trellis, 0.0),
    }
    grammar = planted.UNITS.build(sequence(planted.LEXICON.entries, 6))
    wide, _ = build_trellis(model, next(spoken.select(range(2)).batches(lambda _: grammar)))
    calls |= {"forward_backward/large": (wide,), "viterbi/large": (wide, 0.0)}
    for label, operands in calls.items():
        name = label.partition("/")[0]
        ours, seconds = timed(device, partial(getattr(kernels, name), *operands))
        expected, slow = timed(device, partial(getattr(reference, name), *operands), warm=False)
        assert_close(ours, expected, rtol=1e-3, atol=1e-2)
        print(f"{label:<24}{mixtures:>3} Gaussians {1e3 * seconds:9.2f} ms {slow / seconds:8.1f}x")


def check_gradients(device: torch.device) -> None:
    """Of the likelihood of all paths, by the features and by the means."""
    found = []
    for own in (device, torch.device("cpu")):
        model = planted.random_hmm(3, 13)
        batch = next(planted.speak(model, [0, 0], device=str(own)).batches(planted.UNITS.network))
        inputs = batch.frames.features.requires_grad_(), model.to(own).means.requires_grad_()
        total = kernels.forward(build_trellis(model, batch)[0]).sum()
        found.append([gradient.cpu() for gradient in torch.autograd.grad(total, inputs)])
    assert_close(*found, rtol=1e-2, atol=1e-2)
    print("gradients agree with the CPU's")


def check_frontend(device: torch.device, phrases: int) -> None:
    waveforms, lengths = torch.randn(phrases, 28000) / 10, torch.randint(9000, 28000, (phrases,))
    frontend = Mfcc(FrontendSettings(), 8000)
    expected = masked(*frontend(waveforms, lengths))
    work = partial(frontend.to(device), waveforms.to(device), lengths.to(device))
    features, seconds = timed(device, work)
    assert_close(masked(*features).cpu(), expected, rtol=1e-3, atol=1e-2)
    print(f"MFCCs of {phrases} phrases: {1e3 * seconds:.2f} ms")


def check_systems(device: torch.device) -> None:
    """The whole chain on a small workload, beside the CPU's."""
    sides = [planted.yoho_shaped(str(own), 6, 40, 12, 4) for own in (device, "cpu")]
    variants = [
        *({"system": system} for system in (*planted.HMM_SYSTEMS, "gmm_ubm", "dtw")),
        {"scoring.beam": 30, "normalization": "tnorm_state"},
        {"adaptation.variances": "covariance", "normalization": "snorm"},
        {"model.units": "triphones"},
        {"system": "hmm_jfa", "model.softness": 2, "model.channels": 2},
    ]
    for changes in variants:
        settings = Settings().updated({"model.gaussians": 2, **changes})
        ours, expected = (side.scores(side.trained(settings)).cpu() for side in sides)
        assert_close(ours, expected, rtol=0.02, atol=0.05)
        print(f"{changes}: scores within {(ours - expected).abs().max():.1e} of the CPU's")


def time_table2(device: torch.device, work: planted.Workload, sizes: tuple[int, ...]) -> None:
    """Every model takes its own unpruned path."""
    exact = Settings().updated({"scoring.beam": inf})
    start = perf_counter()
    with TemporaryDirectory() as folder, caching(cache := Cache(Path(folder), device)):
        for gaussians in sizes:
            cells = []
            for classes in (1, 2, 4, 8, 16, 32):
                cell = exact.updated({"model.gaussians": gaussians, "adaptation.classes": classes})
                scoring = partial(work.scores, work.trained(cell, cache))
                values, seconds = timed(device, scoring, warm=False)
                eer = 100 * float(Roc.of(values, work.targets).equal_error_rate())
                cells.append(f"{eer:5.1f}% {seconds:5.2f} s")
            print(f"{gaussians:>3} Gaussians:", " | ".join(cells))
        print(f"Table 2 grid, training included: {perf_counter() - start:.1f} s")
        system = work.trained(exact.updated({"model.gaussians": sizes[-2]}), cache).system
    models = system.enroll(work.enrolment, work.owners).models
    aligned = system.precompute(work.tests)
    _, seconds = timed(device, partial(system.score, models, work.tests, aligned, work.trials))
    print(f"{len(work.targets):,} trials at {sizes[-2]} Gaussians, unpruned: {seconds:.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="a rehearsal that takes seconds")
    options = parser.parse_args()
    device = choose_device(options.device)
    print(
        torch.cuda.get_device_name(device) if device.type == "cuda" else device, torch.__version__
    )
    phrases, sizes = (2, (2, 3)) if options.small else (256, (5, 10, 20, 40, 80))
    for mixtures in (1, *sizes):
        check_kernels(device, phrases, mixtures)
    check_frontend(device, phrases)
    check_gradients(device)
    check_systems(device)
    check_paths(device)
    if getattr(kernels.backend(device), "failed", False):
        raise SystemExit("Triton failed, so plain torch was checked in its place")
    shape = (4, 30, 6, 2) if options.small else ()
    time_table2(device, planted.yoho_shaped(str(device), *shape), sizes)
    time_from_audio(device, *((8, 8, 1) if options.small else (200, 40, 40)))


if __name__ == "__main__":
    main()
