"""The folders in examples/, used as a newcomer would."""

import json
import runpy
import shutil
import sys
from pathlib import Path
from statistics import median

import pytest

from spkver import InputError, Settings, Verifier, evaluate
from spkver.data.kaldi import read_data_directory
from spkver.pipeline.housekeeping import entries

EXAMPLES = Path(__file__).parents[1] / "examples"
QUICK = ["model.gaussians=2"]
PARTS = {
    "adaptation": (
        ["system=state_shift", *QUICK],
        "system.adaptation.0.tau=5,20",
        "+ shifts",
        "+ shifts / 2",
    ),
    "normalization": (
        ["normalization=median", *QUICK],
        "normalization.tail=0.1,0.25",
        "- median",
        "- high",
    ),
    "system": (["system=sphericity"], "system.prior_frames=5,50", "there * back", "there * there"),
}


@pytest.fixture(params=PARTS)
def example(request, tmp_path, monkeypatch):
    """A copy of the folder, which is forgotten again after the test."""
    folder = shutil.copytree(EXAMPLES / request.param, tmp_path / "mine")
    (module,) = folder.glob("*.py")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield module, *PARTS[request.param]
    sys.modules.pop(module.stem, None)


def test_a_part_is_swept_cached_and_recomputed_when_edited(example, spkver, where, tmp_path):
    module, chosen, swept, old, new = example

    def sweep():
        sys.modules.pop(module.stem, None)
        arguments = *where, *chosen, swept, f"cache.dir={tmp_path}/cache"
        status, _, errors = spkver("evaluate", "-m", *arguments, "--config-dir", module.parent)
        assert status == 0, errors
        scores = [path.read_text() for path in sorted(tmp_path.glob("out/*/scores.txt"))]
        return scores, {entry.path for entry in entries(tmp_path / "cache")}

    scores, cached = sweep()
    assert len(set(scores)) == 2
    assert all(json.loads(p.read_text())["eer"] < 30 for p in tmp_path.glob("out/*/results.json"))
    assert sweep() == (scores, cached)
    assert swept.partition("=")[0].rpartition(".")[2] in spkver("report", tmp_path / "out")[1]

    module.write_text(module.read_text().replace(old, new))
    edited, more = sweep()
    assert not set(edited) & set(scores)
    assert {path.parent.name for path in more - cached} == {"scores", "results"}


def test_a_part_is_stored_and_verifies(example, spkver, where, corpus, tmp_path):
    module, chosen, *_ = example
    status, _, errors = spkver("train", *where, *chosen, f"--config-dir={module.parent}")
    assert status == 0, errors
    model, known = tmp_path / "out/model.safetensors", read_data_directory(corpus).utterances
    with pytest.raises(InputError, match=f"would import and run '{module.stem}"):
        Verifier(tmp_path / "store", model)

    verifier = Verifier(tmp_path / "store", model, trust_code=True)
    said = {name: (utterance.source.path, utterance.text) for name, utterance in known.items()}
    verifier.enroll("s00", *zip(*(said[f"s00-0{i}"] for i in range(4)), strict=True))
    assert verifier.enroll("s00", *said["s00-04"], add=True, force=True) == 5
    user, *others = (verifier.verify("s00", *said[f"s0{i}-07"]).llr for i in (0, 2, 4, 6))
    assert user > median(others)


def test_a_class_or_a_recipe_may_be_given_in_python(base, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "system")
    plain = base.updated({"model.gaussians": None})
    ways = [
        {"system": "sphericity.Sphericity"},
        {"system": {"_target_": "sphericity.Sphericity", "prior_frames": 50}},
        {"system": "sphericity", "config_dir": EXAMPLES / "system"},
    ]
    results = [evaluate(plain.updated(changes)) for changes in ways]
    again = evaluate(Settings().updated(results[1]["config"]))
    assert len({run["cllr"] for run in (*results, again)}) == 1


def test_the_tour_of_the_modules(capsys):
    runpy.run_path(EXAMPLES / "modules/tour.py")
    assert "Mllr(speakers=1, classes=1, dim=4)" in capsys.readouterr().out
