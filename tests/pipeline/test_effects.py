"""The table of what each system reads, checked against the scores themselves."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from benchmarks.planted import HMM_SYSTEMS
from spkver import InputError, Settings, evaluate, train
from spkver.pipeline.effects import ignored_settings
from spkver.settings import METHOD
from spkver.settings.changes import flattened
from spkver.settings.presets import preset
from spkver.systems.methods import Design

OTHER_VALUES = flattened(
    {
        "model": {
            "gaussians": 3,
            "frames_per_gaussian": 1e5,
            "variance_floor": 0.9,
            "units": "words",
            "tied_states": 70,
            "channels": 3,
            "softness": 2.0,
            "guide_cepstra": 5,
        },
        "training": {"flat_start_iterations": 3, "iterations": 2, "beam": 1.0},
        "augmentation": {"background": 1, "enrollment": 1, "cohort": 1, "harsh": True},
        "adaptation": {
            "passes": 2,
            "parameters": ["means", "weights"],
            "min_visits": 9,
            "tau": 3.0,
            "classes": 4,
            "split_silence": True,
            "gaussians_per_dim": 50,
            "transform": "bias",
            "min_frames": 5000.0,
            "prior_frames": 200.0,
        },
        "scoring": {"beam": 30.0, "silence": False, "top_gaussians": 1},
        "embedding": {"backend": "plda", "dimensions": 3},
        "frontend": {"layer": 1, "dimensions": 5, "level": True, "tdnn": {"width": 8}},
        "cohort": {"size": 3, "models": 2, "utterances": 2, "top": 2},
        "lexicon": {"pause_in_numbers": False},
        "text": {"threshold": 1.0, "word_penalty": 1.0},
        "fusion": {"rule": "logistic", "folds": 3, "elsewhere": True, "quality": True},
    }
)
QUICK = {"frontend.cepstra": 8, "training.flat_start_iterations": 2, "training.iterations": 1}
SINGLE = [*HMM_SYSTEMS, "hmm_jfa", "gmm_ubm", "gmm_jfa", "dtw"]


def scores(settings):
    results = evaluate(settings, swept=vars(settings))
    return np.loadtxt(Path(results["config"]["out"], "scores.txt"), usecols=2)


def unread(settings):
    return ignored_settings(settings, given=OTHER_VALUES, swept=vars(settings))


def changed(settings, names):
    return settings.updated({name: OTHER_VALUES[name] for name in names})


@pytest.fixture(scope="module")
def systems(base):
    return {system: base.updated({**QUICK, "system": system}) for system in SINGLE}


@pytest.mark.parametrize("system", SINGLE)
def test_what_is_refused_changes_no_score(systems, system):
    settings = systems[system]
    names = [name for name in OTHER_VALUES if name in unread(settings)]
    assert len(names) > 15
    assert scores(changed(settings, names)) == pytest.approx(scores(settings), abs=1e-3)
    for name in names:
        with pytest.raises(InputError, match=f"^{name} has no effect with"):
            ignored_settings(Settings(system), given=[name])


@pytest.mark.parametrize("name", OTHER_VALUES)
def test_what_is_accepted_changes_the_scores(systems, name):
    """In one of the systems that accept it, taken in turn."""
    readers = [own for own in systems.values() if name not in unread(own)]
    if not readers:  # it needs another setting, and is refused without
        with pytest.raises(InputError, match=f"^{name} has no effect"):
            evaluate(changed(systems["hmm_mllr"], [name]))
        return
    settings = readers[list(OTHER_VALUES).index(name) % len(readers)]
    assert scores(changed(settings, [name])) != pytest.approx(scores(settings), abs=1e-3)


def test_every_setting_of_a_method_has_been_thought_about():
    """A new one belongs in `OTHER_VALUES`, and in the table unless all systems read it."""
    names = {name for name in flattened(asdict(Settings())) if name.partition(".")[0] in METHOD}
    assert {name for name in names - set(OTHER_VALUES) if not name.startswith("frontend")} == {
        *("system", "normalization", "training.devices", "training.nodes", "training.logger"),
        *("model.semicontinuous", "model.by_gender", "adaptation.variances"),
        *("embedding.module", "embedding.options", "embedding.pretrained", "embedding.layer"),
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate -m system=best model.gaussians=2,64", "model.gaussians has no effect with"),
        ("evaluate -m hydra/launcher=local adaptation.tau=1,2", "adaptation.tau has no effect"),
        ("evaluate adaptation.tau=10", "adaptation.tau has no effect with system=hmm_mllr"),
        ("evaluate system=dtw scoring={beam:0}", "scoring.beam has no effect with system=dtw"),
        ("evaluate system=best fusion.members=[hmm_map]", "fusion.members has no effect"),
        ("evaluate system=best calibrate=false", "calibrate has no effect"),
        ("evaluate cohort.size=3", "cohort.size has no effect without normalization"),
        ("evaluate background=timit", "background.layout has no effect without background.root"),
        ("evaluate text.state_gain=3", "text.state_gain has no effect in spkver evaluate"),
        (
            "evaluate system=fusion fusion.members=[hmm_map,{system:dtw,adaptation:{tau:3}}]",
            "fusion.members: adaptation.tau has no effect with system=dtw",
        ),
        ("train identify=true", "identify has no effect in spkver train"),
        ("features kaldi", "protocol.dir has no effect in spkver features"),
        ("demo", "the demo makes its own corpus"),
        ("reproduce table2 adaptation.classes=2", "adaptation.classes cannot be set"),
        ("reproduce table1 adaptation.classes=4", "adaptation.classes has no effect on table1"),
        ("reproduce opw_table1 scoring.beam=0", "scoring.beam has no effect on recognition"),
    ],
)
def test_the_command_line_refuses_in_one_line(spkver, where, arguments, message):
    status, _, errors = spkver(*arguments.split(), *where)
    assert (status, errors.count("\n")) == (2, 1) and message in errors


def test_a_preset_may_hold_what_a_system_does_not_read():
    thesis = Settings().updated(preset("experiment", "thesis")).updated({"system": "gmm_ubm"})
    assert ignored_settings(thesis) == []
    with pytest.raises(InputError, match=r"adaptation\.classes has no effect"):
        ignored_settings(thesis.updated({"adaptation.classes": 8}))
    for name in ("english", "opw"):
        assert ignored_settings(Settings().updated(preset("experiment", name)), "train") == []


def test_the_text_check_reads_what_the_system_does_not(base):
    best = base.updated({"system": "best"})
    assert ignored_settings(best, prompted=True) == ignored_settings(best, "train") == []
    with pytest.raises(InputError, match=r"text\.wrong has no effect in spkver train"):
        train(best.updated({"text.wrong": "random"}))


def test_a_sweep_over_systems_marks_where_a_setting_does_not_apply(spkver, where, tmp_path):
    sweep = ["model.gaussians=2", "system=hmm_mllr,hmm_map", "adaptation.classes=1,2"]
    assert spkver("evaluate", "-m", *where, *sweep)[0] == 0
    page = spkver("report", tmp_path / "out")[1]
    for classes in "12":
        assert f"‡ system=hmm_map, adaptation.classes={classes} | adaptation.classes does" in page
    assert page.count("‡") == 4
    record = tmp_path / "out/system=hmm_mllr,adaptation.classes=1/results.json"
    assert json.loads(record.read_text())["ignored_settings"] == []


def test_best_takes_any_normalisation_that_it_is_given():
    for given, used in ((None, "snorm"), ("none", "none"), ("tnorm", "tnorm")):
        assert {m.settings.normalization for m in Design.of(Settings("best", given)).methods} == {
            used
        }
