import json
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import yaml

from spkver.cli import overrides
from spkver.cli.cells import FAILED, Runner
from spkver.cli.main import VERBS
from spkver.cli.workers import run_side_by_side, share_machine
from spkver.errors import InputError
from spkver.pipeline.evaluation import evaluate
from spkver.settings.presets import CONF

PRESETS = sorted(f"{p.parent.relative_to(CONF)}={p.stem}" for p in CONF.glob("*/**/*.yaml"))
DEFAULTS = {"system=hmm_mllr", "loss=softmax", "optimizer=adamw", "trainer=default"}
DEFAULTS |= {f"{group}=none" for group in ("scheduler", "callbacks")}


def settings_of(*arguments):
    seen = []
    overrides.run("evaluate", seen.append, arguments)
    return seen


def scores_under(folder):
    return {p.parent.name: p.read_text() for p in folder.glob("*/scores.txt")}


def numbers(folder):
    return [float(line.split()[2]) for line in (folder / "scores.txt").read_text().splitlines()]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_builds(preset):
    cells = settings_of(preset)
    assert len(set(map(repr, cells))) == len(cells)
    assert (cells == settings_of()) == (preset.startswith("hydra/") or preset in DEFAULTS)


@pytest.mark.parametrize("verb", [verb for verb in VERBS if find_spec(f"spkver.cli.{verb}")])
def test_help(spkver, capsys, verb):
    try:
        status, text, _ = spkver(verb, "--help")
    except SystemExit as end:
        status, text = end.code, capsys.readouterr().out
    assert status == 0 and "usage: spkver" in text


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ("model.gausians=4", "gausians"),
        ("model.gaussians=many", "whole number"),
        ("model.gaussians=2,4", "2,4"),
        ("frontend=none", "frontend=none: choose from"),
        ("-m model.gausians=2,4", "gausians"),
        ("-m frontend=htk,none", "frontend=none"),
        ("-m seed=1,2 hydra/launcher=cloud", "cloud"),
        ("-m seed=1,2 hydra/launcher=local hydra.launcher.jobs=0", "at least 1"),
        ("-m seed=1,2 hydra/launcher=local hydra.launcher.jobs=all", "whole number"),
    ],
)
def test_bad_overrides_give_one_line(spkver, where, bad, named):
    status, _, errors = spkver("evaluate", *where, *bad.split())
    assert status == 2 and errors.count("\n") == 1 and named in errors


def test_our_launcher_makes_the_cells_that_hydras_does(tmp_path):
    sweep = ["-m", f"out={tmp_path}", "frontend=htk,thesis", "frontend.deltas=0,1"]
    sweep += ["adaptation.parameters=[means],[means,weights]", "seed=${frontend.deltas}"]
    sweep += ["corpus.root=é (1)", "model={units:triphones}", "scoring.beam=inf"]
    ours = settings_of(*sweep)
    assert len({own.out for own in ours}) == 8
    assert ours == settings_of(*sweep, "hydra/launcher=basic")


def test_a_failing_cell_loses_no_others_and_shows_in_the_report(spkver, where, tmp_path):
    sweep = ["model.gaussians=1,0", "enrollment.utterances=999,2"]
    status, _, errors = spkver("evaluate", "-m", *where, *sweep)
    assert status == 2 and errors.count("\n") == 4 and "3 of 4 cells failed" in errors
    assert list(scores_under(tmp_path / "out")) == ["model.gaussians=1,enrollment.utterances=2"]
    status, page, _ = spkver("report", tmp_path / "out")
    assert status == 0 and "| 999 | failed | failed |" in page and "| 2 | failed | " in page
    assert "must be from 1 to 4096" in page


@pytest.mark.parametrize("launcher", ["local", "submitit_local"])
def test_launchers_give_the_scores_of_a_plain_run(spkver, where, base, tmp_path, launcher):
    cache = [f"cache.dir={tmp_path}/cache"] * (launcher == "local")
    sweep = ["model.gaussians=2", "adaptation.classes=1,2", f"hydra/launcher={launcher}", *cache]
    for classes in (1, 2):
        evaluate(base.updated({"adaptation.classes": classes, "out": tmp_path / str(classes)}))
    assert spkver("evaluate", "-m", *where, *sweep)[0] == 0
    for classes in "12":
        swept = numbers(tmp_path / "out" / f"adaptation.classes={classes}")
        assert swept == pytest.approx(numbers(tmp_path / classes), abs=1e-3)
    if cache:
        assert len(list(tmp_path.glob("out/*/training"))) == 1  # the other job waited for it


def test_a_killed_worker_loses_only_its_cell(tmp_path, monkeypatch):
    (tmp_path / "fragile.py").write_text(
        "import os\n"
        "def job(settings):\n"
        "    return os.kill(os.getpid(), 9) if settings.seed == 1 else os.environ['SHARE']\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    from fragile import job

    cells = [{"seed": seed, "out": f"{tmp_path}/{seed}"} for seed in range(3)]
    results = {}
    run_side_by_side(Runner(job, set()), cells, [{"SHARE": "a"}], id, results.__setitem__)
    assert results == {0: "a", 1: FAILED, 2: "a"}
    (marker,) = tmp_path.glob("*/failed.json")
    assert marker.parent.name == "1" and "killed" in json.loads(marker.read_text())["error"]


@pytest.mark.parametrize(
    ("most", "use_gpus", "expected"),
    [
        (9, True, [("3", "2"), ("5", "3")]),
        (1, True, [("3", "5")]),
        (9, False, [("", "1")] * 5),
        (2, False, [("", "2"), ("", "3")]),
    ],
)
def test_shares_never_exceed_the_machine(monkeypatch, most, use_gpus, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    shares = share_machine(most, use_gpus)
    assert [(own["CUDA_VISIBLE_DEVICES"], own["OMP_NUM_THREADS"]) for own in shares] == expected


@pytest.mark.filterwarnings("ignore:::optuna")
def test_optuna_minimises_the_eer_and_outlives_a_failure(spkver, where, tmp_path):
    search = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "model.gaussians=2"]
    assert spkver("evaluate", "-m", *where, *search, "enrollment.utterances=1,4,999")[0] == 0
    eers = [json.loads(p.read_text())["eer"] for p in tmp_path.glob("out/*/results.json")]
    best = yaml.safe_load((tmp_path / "out" / "optimization_results.yaml").read_text())
    assert len(set(eers)) == 2 and best["best_value"] == min(eers)


def test_a_search_with_no_finished_cell_is_an_error(tmp_path):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "model.gaussians=0,-1"]
    with pytest.raises(InputError, match="every cell"):
        settings_of("-m", f"out={tmp_path}", *search)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_resumes_after_a_signal(spkver, where, base, tmp_path, stop):
    changes = {"model.gaussians": 8, "training.iterations": 12}
    command = ["evaluate", "-m", *where, *(f"{k}={v}" for k, v in changes.items())]
    command += [f"cache.dir={tmp_path}/cache"]
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen([sys.executable, "-m", "spkver", *command], env=os.environ | root) as job:
        while job.poll() is None and not any(tmp_path.glob("cache/background/*.safetensors")):
            time.sleep(0.005)
        job.send_signal(stop)
    assert job.returncode in (-stop, 128 + stop)
    assert "not finished" in spkver("report", tmp_path / "out")[1]

    assert spkver(*command)[0] == 0
    evaluate(
        base.updated(
            changes | {"out": tmp_path / "unbroken", "cache.dir": tmp_path.parent / "kept"}
        )
    )
    assert numbers(tmp_path / "out" / "default") == numbers(tmp_path / "unbroken")
    assert not list(tmp_path.glob("out/*/failed.json"))
