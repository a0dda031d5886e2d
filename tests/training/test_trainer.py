import csv
import os
import shutil
import socket
import sys

import pytest
from torch.testing import assert_close

from benchmarks import planted
from spkver import Settings
from spkver.errors import InputError
from spkver.estimation import baum_welch
from spkver.estimation.statistics import accumulate
from spkver.pipeline.stages import Stages
from spkver.pipeline.task import Task
from spkver.pipeline.workspace import workspace


@pytest.fixture
def odd(base, corpus, tmp_path):
    """Settings that train on 15 utterances, afresh each time."""
    protocol = shutil.copytree(corpus / "protocol", tmp_path / "protocol")
    names = (protocol / "background").read_text().splitlines(keepends=True)
    (protocol / "background").write_text("".join(names[:15]))
    brief = {"training.flat_start_iterations": 3, "training.iterations": 2}
    return base.updated({"protocol.dir": protocol, "cache.dir": None, "out": tmp_path, **brief})


def trained(settings):
    with workspace(settings, Task.read(settings, evaluating=False)) as space:
        return Stages(space, space.task.protocol, settings).system.background


def assert_same(first, second):
    """The means are of order 10, and EM amplifies float32's rounding."""
    assert_close(first.model.state_dict(), second.model.state_dict(), rtol=1e-3, atol=1e-2)
    assert_close(first.history, second.history, rtol=1e-5, atol=1e-5)


def test_two_ranks_on_an_odd_number_of_utterances_equal_one(odd, capfd):
    assert_same(trained(odd.updated({"training.devices": 2})), trained(odd))
    assert not capfd.readouterr().err


def test_an_error_in_a_rank_is_one_line(odd, corpus, tmp_path, capfd):
    name = (corpus / "protocol" / "background").read_text().split()[0]
    (tmp_path / "protocol" / "background").write_text(name)
    with pytest.raises(InputError, match=r"^training is shared among 2 devices.*utterances$"):
        trained(odd.updated({"training.devices": 2}))
    assert "Traceback" not in capfd.readouterr().err


SRUN = """
import os, subprocess, sys
options = dict(word[2:].partition("=")[::2] for word in sys.argv[1:] if word.startswith("--"))
tasks, each = int(options["ntasks"]), int(options["ntasks-per-node"])
job = {"NTASKS": tasks, "NTASKS_PER_NODE": each, "NNODES": options["nodes"], "JOB_ID": 1}
ranks = []
for rank in range(tasks):
    place = job | {"PROCID": rank, "LOCALID": rank % each, "NODEID": rank // each}
    environment = os.environ | {f"SLURM_{name}": str(value) for name, value in place.items()}
    ranks.append(subprocess.Popen(sys.argv[1 + len(options) :], env=environment))
sys.exit(max(abs(rank.wait()) for rank in ranks))
"""


@pytest.fixture
def srun(tmp_path, monkeypatch):
    """One that starts its tasks on this machine. `make test-slurm` uses the real one."""
    (program := tmp_path / "srun").write_text(f"#!{sys.executable}{SRUN}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("MASTER_PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    return program


def test_two_nodes_equal_one(odd, srun, tmp_path, capfd):
    model = trained(odd.updated({"training.nodes": 2}))
    assert len(list(tmp_path.glob("training/*/metrics.csv"))) == 1
    assert_same(model, trained(odd))
    assert capfd.readouterr() == ("", "")


def test_a_refusal_of_slurms_is_one_line(odd, srun):
    srun.write_text("#!/bin/sh\necho 'srun: error: More processors requested' >&2; exit 1")
    with pytest.raises(ChildProcessError, match=r"^training on 2 nodes.*processors requested$"):
        trained(odd.updated({"training.nodes": 2}))


def test_half_passes_over_plenty_of_frames_fit_as_well_as_whole_ones(monkeypatch):
    work = planted.yoho_shaped("cpu", clients=10, background=300, dim=6, takes=1)
    settings, fits = Settings().updated({"model.gaussians": 4}), []
    for plenty in (0, 10**9):
        monkeypatch.setattr(baum_welch, "_PLENTY_OF_FRAMES", plenty)
        model, units, history = work.trained(settings).system.background
        assert not any(iteration.failed for iteration in history)
        frames = work.background.features.lengths.sum()
        assert float(model.occupancy.sum()) == pytest.approx(frames, rel=1e-3)
        fits.append(accumulate(model, work.enrolment.batches(units.network)))
    half, whole = (statistics.log_likelihood_per_frame for statistics in fits)
    assert half != whole and half > whole - 0.02


def test_lightning_starts_without_the_libraries_that_it_only_names(python):
    code = """
import sys
from benchmarks import planted
planted.yoho_shaped("cpu", 2, 9, 3, 1).trained(planted.Settings().updated({"model.gaussians": 1}))
print(*{"torch._dynamo", "transformers", "scipy.signal", "triton", "lightning"} & set(sys.modules))
import scipy.signal, torch.compiler as compiler, lightning.fabric.wrappers as wrappers
print(*(f.__name__ for f in (scipy.signal.lfilter, wrappers.OptimizedModule, compiler.disable)))
"""
    assert python("-c", code) == "lightning\nlfilter OptimizedModule disable\n"


def test_streamed_training_equals_resident(odd, monkeypatch):
    resident = trained(odd)
    monkeypatch.setattr(baum_welch, "_RESIDENT_NUMBERS", 0)
    assert_same(trained(odd), resident)


def test_the_batch_size_does_not_change_the_model(odd):
    assert_same(trained(odd.updated({"batch_size": 2**15})), trained(odd))


def test_the_training_curve_is_logged(odd, tmp_path):
    history = trained(odd).history
    (log,) = tmp_path.glob("training/*/metrics.csv")
    curve = [float(row["log_likelihood"]) for row in csv.DictReader(log.read_text().splitlines())]
    assert curve == pytest.approx([own.log_likelihood for own in history])
    assert curve[-1] > curve[0]
