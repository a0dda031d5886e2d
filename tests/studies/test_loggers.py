import csv
import json

import numpy as np
import pytest


def sweep(spkver, where, tmp_path, *logger):
    """Each cell's EER by its classes. It runs twice, so that the logged cells are cached ones."""
    cells = "evaluate", "-m", *where, "model.gaussians=2", "adaptation.classes=1,2"
    assert spkver(*cells)[0] == 0
    status, _, errors = spkver(*cells, *logger)
    assert status == 0, errors
    found = [json.loads(path.read_text()) for path in tmp_path.glob("out/*/results.json")]
    return {str(run["config"]["adaptation"]["classes"]): run["eer"] for run in found}


def test_mlflow(spkver, where, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    expected = sweep(spkver, where, tmp_path, "logger=mlflow")
    client = mlflow.MlflowClient("sqlite:///mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("spkver").experiment_id])
    assert {r.data.params["adaptation.classes"]: r.data.metrics["eer"] for r in runs} == expected
    assert [run.info.status for run in runs] == ["FINISHED"] * 2


def test_tensorboard(spkver, where, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    for classes, eer in sweep(spkver, where, tmp_path, "logger=tensorboard").items():
        (folder,) = tmp_path.glob(f"out/*classes={classes}/tensorboard/*")
        (logged,) = events.EventAccumulator(str(folder)).Reload().Scalars("eer")
        assert logged.value == pytest.approx(eer)


def test_csv(spkver, where, tmp_path):
    for classes, eer in sweep(spkver, where, tmp_path, "logger=csv").items():
        (path,) = tmp_path.glob(f"out/*classes={classes}/csv/*/metrics.csv")
        assert float(next(csv.DictReader(path.read_text().splitlines()))["eer"]) == eer


def test_a_run_is_repeated_from_its_results(spkver, where, tmp_path):
    assert spkver("evaluate", *where, "system=fusion", "model.gaussians=2", "seed=3")[0] == 0
    assert spkver("rerun", tmp_path / "out/results.json", "cache.dir=null")[0] == 0
    first, again = (
        np.loadtxt(tmp_path / out / "scores.txt", usecols=2) for out in ("out", "out/rerun")
    )
    assert again == pytest.approx(first, abs=1e-3)
