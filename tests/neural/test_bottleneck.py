import csv

import pytest
from torch.testing import assert_close

from spkver.pipeline.stages import Stages
from spkver.pipeline.workspace import workspace
from spkver.training.descent import Descent

TDNN = {
    "width": 16,
    "epochs": 2,
    "verification_epochs": 3,
    "speakers": 6,
    "phrases": 4,
    "learning_rate": 0.005,
}


class Steps(list):
    stop = fingerprint = None  # so that noting a step changes no key


class StoppedError(Exception):
    pass


def test_both_losses_fall_and_a_resumed_run_ends_as_an_unbroken_one(quick, tmp_path, monkeypatch):
    settings = quick.updated({"frontend": {"projection": "tdnn", "dimensions": 6, "tdnn": TDNN}})
    step, steps = Descent.training_step, Steps()

    def counted(self, index):
        steps.append((type(self.loss).__name__, self.epoch, index))
        if steps[-1] == steps.stop:
            raise StoppedError
        return step(self, index)

    def weights(out):
        steps.clear()
        with workspace(settings.updated({"out": tmp_path / out})) as space:
            cache = space.cache.folder
            return Stages(space, space.task.protocol, settings).frontend.state_dict(), cache

    monkeypatch.setattr(Descent, "training_step", counted)
    unbroken, cache = weights("unbroken")
    logs = (tmp_path / "unbroken").rglob("metrics.csv")
    rows = [row for path in logs for row in csv.DictReader(path.read_text().splitlines())]
    for name, epochs in (("StateLoss", 2), ("VerificationLoss", 3)):
        losses = [float(row[name]) for row in rows if name in row]
        assert len(losses) == epochs and losses[-1] < 0.95 * losses[0]

    for path in [*cache.glob("checkpoints/*"), *cache.glob("frontends/*")]:
        path.unlink()
    steps.stop = ("VerificationLoss", 1, 1)
    with pytest.raises(StoppedError):
        weights("stopped")
    steps.stop = None
    resumed, _ = weights("resumed")
    assert steps[0] == ("VerificationLoss", 1, 0)
    assert_close(resumed, unbroken, atol=1e-3, rtol=1e-3)
