import json
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest
import soundfile

from spkver import evaluate
from spkver.evaluation.metrics import summary
from spkver.settings.presets import names
from spkver.studies.results import Result


def scores_of(results):
    lines = Path(results["config"]["out"], "scores.txt").read_text().splitlines()
    return {tuple(line.split()[:2]): float(line.split()[2]) for line in lines}


@pytest.mark.parametrize(
    "system",
    [
        own
        for own in names("system")
        if own not in ("embedding", "hybrid", "passphrase", "htk", "text_check")
    ],
)
def test_every_system_tells_synthetic_voices_apart(base, system):
    results = evaluate(
        base.updated(
            {"system": system, "model.gaussians": {"gmm_ubm": 16, "best": None}.get(system, 2)}
        )
    )
    assert results["eer_interval"][0] <= results["eer"] < 35
    assert len(scores_of(results)) == sum(results["trials"].values()) == 360
    assert json.loads(Path(base.out, "results.json").read_text())["eer"] == results["eer"]
    assert Path(base.out, "det.png").read_bytes().startswith(b"\x89PNG")


def test_silent_and_short_tests_are_rejected_trials(base, corpus, tmp_path):
    root = shutil.copytree(corpus, tmp_path / "corpus")
    soundfile.write(root / "audio/00006.wav", np.zeros(8000), 8000)
    soundfile.write(
        root / "audio/00007.wav", soundfile.read(root / "audio/00007.wav")[0][:4000], 8000
    )
    results = evaluate(base.updated({"corpus.root": root, "normalization": "tnorm"}))
    assert results["rejected_trials"] == {"target": 2, "nontarget": 10}
    assert {name for (_, name), score in scores_of(results).items() if score == -1000} == {
        "s00-06",
        "s00-07",
    }


@pytest.mark.parametrize(
    "changes",
    [
        {"system": "fusion", "fusion.rule": "logistic"},
        {"normalization": "asnorm", "calibrate": True},
        {"system": "best", "model.gaussians": None},
    ],
    ids=str,
)
def test_labels_and_other_tests_reach_no_score(base, corpus, tmp_path, changes):
    whole = scores_of(evaluate(base.updated(changes)))
    folder, rng = shutil.copytree(corpus / "protocol", tmp_path / "protocol"), Random(0)
    kept = rng.sample(sorted(whole), 40)
    (folder / "trials").write_text(
        "".join(f"{m} {u} {rng.choice(['target', 'nontarget'])}\n" for m, u in kept)
    )
    found = scores_of(evaluate(base.updated({**changes, "protocol.dir": folder})))
    assert found == pytest.approx({trial: whole[trial] for trial in kept}, abs=2e-3)


def test_four_kinds_of_trial(base):
    kinds = evaluate(base.updated({"text.wrong": "random"}))["by_kind"]
    assert [own["trials"] for own in kinds.values()] == [60, 60, 300, 300]
    assert kinds["target, right text"]["text_passed"] > 70
    assert kinds["target, wrong text"]["text_passed"] == 0


def test_results_by_gender_and_identification(base, corpus, tmp_path):
    root = shutil.copytree(corpus, tmp_path / "corpus")
    (root / "spk2gender").write_text("".join(f"s{i:02} {'fm'[i > 3]}\n" for i in range(12)))
    results = evaluate(base.updated({"corpus.root": root, "identify": True}))
    assert {gender: own["trials"] for gender, own in results["by_gender"].items()} == {
        "f": 120,
        "m": 240,
    }
    scores = scores_of(results)
    best = {name: max((s, m) for (m, u), s in scores.items() if u == name)[1] for _, name in scores}
    wrong = 100 * np.mean([not name.startswith(model) for name, model in best.items()])
    assert results["identification"]["closed_set_error"] == pytest.approx(wrong)


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("an4", {"hmm_mllr": 7, "hmm_map": 4.18, "gmm_ubm": 3.48, "fusion": 3.66}),
        ("arabic-digits", {"hmm_mllr": 10, "hmm_map": 7.82, "gmm_ubm": 7.81, "fusion": 7.40}),
    ],
)
def test_real_speech_is_verified_as_well_as_by_kaldi(shared, base, tmp_path, name, limits):
    """To within 5%, by which a seed or another CPU's rounding moves an EER here."""
    root = shared / "corpora" / name
    for system, limit in limits.items():
        folders = [tmp_path / system / fold for fold in ("fold1", "fold2")]
        for out in folders:
            where = {"corpus.root": root, "protocol.dir": root / out.name, "out": out}
            evaluate(base.updated({**where, "system": system, "model.gaussians": None}))
        pooled = Result(folders)
        assert summary(pooled.scores, pooled.key.targets)["eer"] <= 1.05 * limit, system
