"""Hydra's groups, with the user's own folder of recipes."""

import json
import sys

import pytest
import torch

from spkver import InputError, Settings, Verifier
from spkver.files import write_text
from spkver.serving import model_files
from spkver.settings.presets import names, preset
from spkver.systems.methods import Design

CHAIN = """
_target_: spkver.systems.HmmSystem
adaptation:
  - {_target_: spkver.adaptation.Mllr, classes: "${adaptation.classes}"}
  - {_target_: spkver.adaptation.Map, tau: "${adaptation.tau}"}
"""
FILES = {
    "system/chain.yaml": CHAIN,
    "system/fixed.yaml": "defaults: [hmm_map, _self_]\nadaptation: {tau: 3e0}",
    "system/negative.yaml": "defaults: [hmm_map, _self_]\nadaptation: {tau: -1}",
    "system/typo.yaml": "defaults: [hmm_map, _self_]\nadaptation: {taux: 1}",
    "system/backwards.yaml": CHAIN.replace("Mllr, classes", "BaumWelch, min_visits").replace(
        "Map, tau", "Mllr, min_frames"
    ),
    "system/broken.yaml": "_target_: [",
    "frontend/bands.yaml": "_target_: my_parts.Bands\nfilters: 9\nprojection: pca\ndimensions: 6",
    "experiment/noted.yaml": """# @package _global_
hydra: {callbacks: {notes: {_target_: my_parts.Notes, folder: '${out}'}}}""",
    "my_parts.py": """
from pathlib import Path
from hydra.experimental.callback import Callback

class Notes(Callback):
    def __init__(self, folder):
        self.file = Path(folder).with_suffix(".txt")

    def on_job_end(self, config, job_return, **_):
        with self.file.open("a") as file:
            print(config.model.gaussians, job_return.return_value, file=file)

def __getattr__(name):
    from benchmarks import tones
    if name != "Bands":
        raise AttributeError(name)

    class Bands(tones.Bands):
        def __init__(self, filters, window_ms=7.0):
            super().__init__()
            assert (filters, window_ms) == (9, 7.0)
    return Bands
""",
}


@pytest.fixture
def run(spkver, where, tmp_path, monkeypatch):
    for name, text in FILES.items():
        write_text(tmp_path / "mine" / name, text)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(arguments):
        status, _, errors = spkver(
            "evaluate", *where, *arguments.split(), "--config-dir", tmp_path / "mine"
        )
        scores = tmp_path / "out/scores.txt"
        return errors if status else scores.read_text() if scores.exists() else ""

    yield run
    sys.modules.pop("my_parts", None)


@pytest.mark.parametrize(
    ("mine", "ours"),
    [
        ("system=chain adaptation.tau=3", "system=hmm_mllr_map adaptation.tau=3"),
        ("system=fixed", "system=hmm_map adaptation.tau=3"),
        ("system=hmm_map +system.adaptation.tau=3", "system=hmm_map adaptation.tau=3"),
        ("system=spkver.systems.DtwSystem", "system=dtw"),
        ("normalization=spkver.normalization.ZNorm", "normalization=znorm"),
    ],
)
def test_two_ways_to_say_the_same(run, mine, ours):
    scores = run(f"model.gaussians=2 {mine}")
    assert scores.count("\n") > 99 and scores == run(f"model.gaussians=2 {ours}")


def test_a_front_end_by_its_target(run, tmp_path):
    assert run("frontend=bands model.gaussians=1").count("\n") > 99
    frontend = json.loads((tmp_path / "out/results.json").read_text())["config"]["frontend"]
    assert (frontend["module"], frontend["options"]) == ("my_parts.Bands", {"filters": 9})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("system=fixed adaptation.tau=5", "adaptation.tau has no effect with system=fixed"),
        ("system=negative", "adaptation.tau=-1.0: must be"),
        ("system=typo", "unexpected keyword argument 'taux'"),
        ("system=backwards", "must come first"),
        ("system=broken", "broken.yaml"),
        ("system=absent", "choose from backwards, best"),
        ("system=no.Such", "cannot import no.Such"),
        ("system=collections.Counter", "Counter"),
        ("system=gmm_ubm normalization=tnorm_phone", "by phone needs an HMM"),
        ("system=htk", "needs a value for files"),
    ],
)
def test_a_bad_recipe_gives_one_line(run, arguments, message):
    errors = run(arguments)
    assert message in errors and errors.count("\n") == 1


@pytest.mark.parametrize("launcher", ["serial", "local", "basic"])
def test_callbacks_see_every_cell(run, tmp_path, launcher):
    assert not run(f"-m experiment=noted hydra/launcher={launcher} model.gaussians=1,2")
    notes = dict(map(str.split, (tmp_path / "out.txt").read_text().splitlines()))
    for size, eer in notes.items():
        results = tmp_path / f"out/model.gaussians={size}/results.json"
        assert float(eer) == json.loads(results.read_text())["eer"]
    assert sorted(notes) == ["1", "2"]


def test_a_ready_sweep(run, tmp_path):
    assert not run("experiment=enrollment model.gaussians=2")
    assert len([*tmp_path.glob("out/enrollment.utterances=*/results.json")]) == 5


@pytest.mark.parametrize("group", ["system", "normalization", "frontend", "experiment"])
def test_every_file_in_conf_builds(group):
    for name in set(names(group)) - {"htk"}:
        assert Design.of(Settings().updated(preset(group, name))).methods


@pytest.mark.parametrize(
    "target", ["os.system", "spkver.files.write_text", "spkver.systems.trainers.locked"]
)
def test_a_stored_recipe_cannot_name_other_code(tmp_path, target):
    model = model_files.load(model_files.ENGLISH, model_files.Model, torch.device("cpu"))
    model.members[0].recipes[1]["_target_"] = target
    model_files.save(tmp_path / "model", model)
    with pytest.raises(InputError, match="would import and run"):
        Verifier(tmp_path / "store", tmp_path / "model")
