"""What users do, from audio files on, done on a device and on the CPU: the results must agree."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.testing import assert_close

from benchmarks import tones
from spkver import Recognizer, Settings, Verifier, evaluate, train
from spkver.data.kaldi import read_data_directory
from spkver.interchange.kaldi_archives import read_archive
from spkver.pipeline.export import export_features

_QUICK = {"training.flat_start_iterations": 3, "training.iterations": 1, "model.gaussians": 2}
_BANDS = "benchmarks.tones.Bands"
_TDNN = {"width": 8, "epochs": 1, "verification_epochs": 1, "speakers": 2, "phrases": 2}
_EXPERIMENTS: dict[str, dict[str, Any]] = {
    "feature store, resampling": {**_QUICK, "frontend.sample_rate": 8000, "identify": True},
    "text check": {**_QUICK, "text.wrong": "one_word", "normalization": "tnorm_phone"},
    "fusion": {**_QUICK, "system": "fusion", "fusion.members": ["hmm_map", "dtw"]},
    "embedding": {"system": "embedding", "embedding": {"module": _BANDS, "backend": "plda"}},
    "network, two streams": {
        **_QUICK,
        "frontend": {"module": _BANDS, "projection": "lda", "dimensions": 4, "mfccs": "score"},
    },
    "TDNN by gradient descent": {
        **_QUICK,
        "frontend": {"projection": "tdnn", "dimensions": 4, "tdnn": _TDNN},
    },
}
_STORED = [
    "hmm_mllr_map",
    {"system": "gmm_jfa", "normalization": "snorm", "model": {"gaussians": 4, "channels": 2}},
]


def check_paths(device: torch.device) -> None:
    tones.provide_decoder()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tones.write_corpus(folder / "corpus")
        for name, path, expected in _paths(folder, device):
            ours = path(str(device))
            assert_close(ours, (wanted := expected("cpu")), rtol=0.02, atol=0.1)
            print(f"{name}: within {(ours - wanted).abs().max():.1e} of the CPU's")


def time_from_audio(device: torch.device, speakers: int, phrases: int, gaussians: int) -> None:
    """A whole experiment from an empty cache, once torch is imported and the kernels compiled."""
    with TemporaryDirectory() as scratch:
        tones.write_corpus(Path(scratch, "corpus"), speakers, phrases)
        changes = {"model.gaussians": gaussians, "normalization": "tnorm"}
        seconds = evaluate(_settings(Path(scratch), str(device), changes))["seconds"]
    stages = ", ".join(f"{spent:.1f} {stage}" for stage, spent in seconds.items())
    print(f"an experiment from {speakers * phrases:,} audio files, in seconds: {stages}")


def _paths(folder: Path, device: torch.device) -> Iterator[tuple[str, Callable, Callable]]:
    """Each path's name, and what gives its numbers on the device and on the CPU."""
    paths = {name: partial(_scores, folder, changes) for name, changes in _EXPERIMENTS.items()}
    paths["stored model"] = partial(_decisions, folder)
    paths["decoding"] = partial(_word_times, folder)
    paths["exported features"] = partial(_features, folder)
    yield from ((name, path, path) for name, path in paths.items())

    alone, cards = partial(_scores, folder, _QUICK), torch.cuda.device_count()
    if device.type == "cuda" and cards > 1:
        yield "the last GPU", lambda _: alone(f"cuda:{cards - 1}", cache="last"), alone
    if device.type == "cpu" or (device.type == "cuda" and (device.index or 0) + 1 < cards):
        yield "DDP", partial(_scores, folder, {**_QUICK, "training.devices": 2}, cache="ddp"), alone
    else:
        print("NOT CHECKED: DDP and a second GPU, which need two")


def _settings(folder: Path, device: str, changes: dict[str, Any], cache: str = "cache") -> Settings:
    where = {"corpus.root": folder / "corpus", "protocol.name": "fold1", "out": folder / "out"}
    return Settings().updated({**where, "cache.dir": folder / cache, "device": device, **changes})


def _scores(folder: Path, changes: dict[str, Any], device: str, cache: str = "cache") -> Tensor:
    results = evaluate(_settings(folder, device, changes, cache))
    assert results["device"] == device
    return tones.numbers_in(folder / "out")


def _decisions(folder: Path, device: str) -> Tensor:
    """Train, store, load, enrol, verify and identify."""
    model = train(
        _settings(folder, device, {**_QUICK, "system": "fusion", "fusion.members": _STORED})
    )
    known = read_data_directory(folder / "corpus").utterances
    with TemporaryDirectory() as store:
        verifier = Verifier(store, model, false_accepts=20, device=device)
        for name in ("s0", "s2"):
            said = [known[f"{name}-{take}"] for take in range(4)]
            verifier.enroll(name, [own.source.path for own in said], [own.text for own in said])
        trial = known["s0-7"].source.path, known["s0-7"].text
        decisions = [verifier.verify("s0", *trial), *verifier.identify(*trial)]
        evidence = [ratios[0] for _, ratios in verifier.evidence("s0", *trial)]
    return torch.tensor([*(own.llr for own in decisions), *map(bool, decisions), *evidence])


def _word_times(folder: Path, device: str) -> Tensor:
    """With the English model, whose grammars make large graphs. Tones are no words to it."""
    recognizer, file = Recognizer(device=device), folder / "corpus/audio/00000.wav"
    transcripts = [recognizer.align(file, "26 81")]
    for grammar in ("digits", "pairs", "phones"):
        transcripts += recognizer.recognize([file], grammar=grammar, opinions=[0.5])
    return torch.tensor([word.start for own in transcripts for word in own.words])


def _features(folder: Path, device: str) -> Tensor:
    where = {"corpus.root": folder / "corpus", "out": folder / "features", "device": device}
    export_features(Settings().updated({**where, "frontend.sample_rate": 8000}))
    archive = read_archive(folder / "features/feats.ark")
    return torch.from_numpy(np.concatenate([matrix for _, matrix in archive]))
