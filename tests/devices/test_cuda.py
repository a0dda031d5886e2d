"""What only CUDA does, as far as it can be seen with no GPU."""

import os
from contextlib import contextmanager
from itertools import chain
from multiprocessing import active_children
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from benchmarks import planted
from spkver import kernels
from spkver.batching import batch_size, budget
from spkver.cache import Cache
from spkver.data.audio import read_audio
from spkver.data.source import Source
from spkver.frontend.extraction import extract, resampled
from spkver.frontend.mfcc import Mfcc
from spkver.kernels import reference
from spkver.language.grammars import prompt_grammar
from spkver.language.networks import compile_graphs
from spkver.pipeline.stages import Stages
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import Workspace
from spkver.recognition.decoding import decoding_network
from spkver.recognition.emissions import build_trellis
from spkver.serving import model_files
from spkver.settings.methods import DecodingSettings
from spkver.systems import HmmSystem

CPU, META, CARD = map(torch.device, ("cpu", "meta", "cuda:1"))


@pytest.fixture
def cuda():
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("these run Triton's interpreter; on a GPU, run: make gpu-check")
    from spkver.kernels import cuda

    return cuda


@pytest.fixture(scope="module")
def operands():
    model = planted.random_hmm(2, 5)
    batch = next(planted.speak(model, [0], words=1).batches(planted.UNITS.network))
    trellis, runs = build_trellis(model, batch)
    return trellis, (model.gaussians(), batch.frames.features, runs)


def test_all_of_a_stored_model_goes_to_the_device():
    model = model_files.load(model_files.ENGLISH, model_files.Model, META)
    for part in (model.text_checker, *model.members):
        tensors = chain(part.frontend.buffers(), part.background.model.buffers())
        assert {tensor.device for tensor in tensors} == {META}


def test_triton_is_launched_on_its_operands_card(cuda, operands, monkeypatch):
    from triton.runtime.interpreter import InterpretedFunction

    current, launches = [], []

    @contextmanager
    def device_of(tensor):
        current.append(tensor.device)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device_of", device_of)
    monkeypatch.setattr(InterpretedFunction, "run", lambda *_, **__: launches.append([*current]))
    trellis, mixture = operands
    cuda.viterbi(trellis, 0.0), cuda.log_likelihoods(*mixture)
    cuda.moments(*mixture, trellis.emissions, trellis.emissions, 1)
    assert launches == [[CPU]] * 3


@pytest.mark.parametrize("grammar", ["26 81 57", "pairs", "phones"])
def test_large_graphs_stay_in_a_kernel(cuda, monkeypatch, grammar):
    model, units, _ = model_files.load(
        model_files.ENGLISH, model_files.Model, CPU
    ).text_checker.background
    if grammar[0].isdigit():
        network = units.build(prompt_grammar(units.lexicon.words(grammar), units.lexicon))
    else:
        network = decoding_network(units, DecodingSettings(grammar))
    graphs = compile_graphs([network])
    table, lengths = -torch.rand(1, 4, len(units.labels)), torch.tensor([4])
    graphs = graphs._replace(log_final=torch.zeros_like(graphs.log_final))
    trellis = kernels.Trellis.padded(graphs, table, lengths, model.log_stay[0])
    expected = reference.forward(trellis, True)
    monkeypatch.delattr(reference, "forward")
    assert expected.isfinite().all()
    assert_close(cuda.forward(trellis, True), expected)


@pytest.mark.parametrize("fault", [None, "no compiler", "wrong numbers"])
def test_a_kernel_that_fails_its_trial_gives_way_to_torch(
    cuda, operands, monkeypatch, caplog, fault
):
    from spkver.kernels.vetting import Vetted

    def broken(*operands):
        if fault == "no compiler":
            raise RuntimeError("Failed to find C compiler.\nPlease specify one.")
        return reference.log_likelihoods(*operands) + 1

    if fault:
        monkeypatch.setattr(cuda, "log_likelihoods", broken)
    vetted, (trellis, mixture) = Vetted(CPU), operands
    for _ in range(2):
        assert_close(vetted.log_likelihoods(*mixture), trellis.emissions, atol=1e-3, rtol=1e-3)
    for name in ("log_densities", "moments", "shortlist", "shortlisted", "forward", "viterbi"):
        assert getattr(vetted, name) is getattr(reference if fault else cuda, name)
    assert ["\n" in line for line in caplog.messages] == [False] * bool(fault)


def test_plain_torch_searches_within_the_budget():
    model = planted.random_hmm(1, 3, stay=0.1)
    batch = next(planted.speak(model, [0] * 8, words=1).batches(planted.UNITS.network))
    trellis, _ = build_trellis(model, batch)
    whole, row = reference.viterbi(trellis, 0.0), trellis.frames * trellis.offsets.shape[1]
    with batch_size(row), torch.profiler.profile(profile_memory=True) as profile:
        found = reference.viterbi(trellis, 0.0)
    assert_close(found, whole)
    assert max(event.cpu_memory_usage for event in profile.events()) <= 4 * 8 * row


def test_the_budget_follows_the_cards_free_memory(monkeypatch):
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device: 0)
    budgets = []
    for free in (80 * 2**30, 2**30):
        monkeypatch.setattr(
            torch.cuda, "mem_get_info", lambda device, free=free: (free, 80 * 2**30)
        )
        budgets.append(budget(CARD))
    assert budgets == [2**28, 2**24]


def test_the_cache_keeps_devices_apart(tmp_path):
    assert Cache(tmp_path, CPU).path("scores", 1) != Cache(tmp_path, CARD).path("scores", 1)


def test_resampling_off_the_cpu_cannot_be_rounded_to_tf32(monkeypatch):
    seen, convolve = [], torch.nn.functional.conv1d
    monkeypatch.setattr(
        torch.nn.functional,
        "conv1d",
        lambda x, *a, **k: seen.append(x.dtype) or convolve(x, *a, **k),
    )
    waveforms, _ = resampled(torch.ones(1, 99, device=META), torch.tensor([99]), 16000, 8000)
    assert (seen, waveforms.dtype) == ([torch.float64], torch.float32)


def test_features_leave_the_device_batch_by_batch(base, corpus):
    frontend, recording = Mfcc(base.frontend, 8000), read_audio(Source(f"{corpus}/audio/00000.wav"))
    (features,) = extract(frontend, [recording], CPU, keep_on=META)
    assert features.device == META


@pytest.mark.skipif(torch.get_num_threads() < 2, reason="needs two cores")
def test_mfccs_for_a_gpu_are_made_by_worker_processes(base, tmp_path, monkeypatch):
    def noting(source):
        (tmp_path / f"{Path(source.path).name}.{os.getpid()}.pid").touch()
        return read_audio(source)

    monkeypatch.setattr("spkver.pipeline.features._WORTH_A_FORK", 2)
    monkeypatch.setattr("spkver.processes._may_fork", lambda: True)  # pytest has threads of its own
    monkeypatch.setattr("spkver.pipeline.workspace.read_audio", noting)
    space = Workspace(Task.read(base), Cache(tmp_path, META))
    phrases = space.phrases(base.frontend, space.task.utterances)
    here, everywhere = (len([*tmp_path.glob(f"*.{pid}.pid")]) for pid in (os.getpid(), "*"))
    assert phrases.device == META and here == 1 and everywhere == 1 + len(phrases)


@pytest.mark.skipif(torch.get_num_threads() < 2, reason="needs two cores")
def test_a_gpu_trains_while_workers_make_the_other_features(base, tmp_path, monkeypatch):
    monkeypatch.setattr("spkver.pipeline.features._WORTH_A_FORK", 2)
    monkeypatch.setattr("spkver.processes._may_fork", lambda: True)
    workers = []
    monkeypatch.setattr(HmmSystem, "fit", lambda *_: workers.append(len(active_children())))
    space = Workspace(task := Task.read(base), Cache(tmp_path, META))
    Stages(space, task.protocol, base)._prefetch(task.protocol.trials)
    assert len(workers) == 1 and workers[0] >= 2
