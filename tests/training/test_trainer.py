import csv
import shutil

import pytest
from torch.testing import assert_close

from spkver.errors import InputError
from spkver.estimation import baum_welch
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
    with pytest.raises(InputError, match=r"^training.devices=2: there are fewer utterances.*that$"):
        trained(odd.updated({"training.devices": 2}))
    assert "Traceback" not in capfd.readouterr().err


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
