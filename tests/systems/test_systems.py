from math import inf
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks import planted
from benchmarks.planted import HMM_SYSTEMS
from spkver import kernels
from spkver.batching import batch_size
from spkver.cache import Cache
from spkver.frontend.features import Features
from spkver.kernels import reference
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Phrases
from spkver.settings import Settings
from spkver.settings.presets import names
from spkver.sharing import sharing
from spkver.systems import GmmTrainer
from spkver.systems.base import Speech

VARIANTS = [
    *({"system": system} for system in (*HMM_SYSTEMS, "gmm_ubm", "dtw")),
    {"system": "hmm_baum_welch", "adaptation.passes": 3},
    {"system": "gmm_ubm", "adaptation.parameters": ["means", "variances", "weights"]},
    {"adaptation.variances": "scale", "adaptation.passes": 2},
    {"adaptation.variances": "covariance", "scoring.beam": 30},
    {"model.units": "triphones", "scoring.beam": inf, "normalization": "tnorm_phone"},
]
MOVED_STEPS = {"system": "hmm_map", "adaptation.parameters": ["means", "transitions"]}
JFA = {"system": "hmm_jfa", "model.softness": 2, "model.channels": 2, "normalization": "snorm"}


@pytest.fixture(scope="module")
def work():
    return planted.yoho_shaped("cpu", clients=5, background=40, dim=8, takes=3)


@pytest.fixture(scope="module")
def trained(work, tmp_path_factory):
    cache = Cache(tmp_path_factory.mktemp("models"))
    return lambda changes: work.trained(
        Settings().updated({"model.gaussians": 3, **changes}), cache
    )


@pytest.mark.parametrize(
    "changes", [{"normalization": "snorm"}, {"system": "gmm_ubm"}, {"system": "dtw"}, JFA], ids=str
)
def test_three_devices_give_the_scores_of_one(work, trained, changes):
    method = trained(changes)
    with sharing([torch.device("cpu")] * 3):
        shared = work.scores(method)
    assert_close(shared, work.scores(method), atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "changes",
    [{}, {"scoring.beam": 30}, {"scoring.beam": 30, "normalization": "tnorm_phone"}, MOVED_STEPS],
    ids=str,
)
def test_stacked_speakers_score_as_they_do_alone(work, trained, changes, monkeypatch):
    method = trained({"normalization": "tnorm", **changes})
    stacked = Mock(wraps=kernels.adapted_log_likelihoods)
    monkeypatch.setattr(kernels, "adapted_log_likelihoods", stacked)
    scores, calls = work.scores(method), stacked.call_count
    monkeypatch.setattr("spkver.scoring.likelihood_ratio._FEWEST_STACKED", inf)
    assert_close(work.scores(method), scores, atol=1e-3, rtol=1e-3)
    assert stacked.call_count == calls > 0


def changed(phrases, change):
    return Phrases(Features.of(map(change, phrases.features.shards)), phrases.prompts)


@pytest.mark.parametrize(
    "changes",
    [*VARIANTS, JFA, *({"normalization": own} for own in names("normalization"))],
    ids=str,
)
def test_batch_size_and_default_device_change_nothing(work, trained, changes):
    system = trained(changes)
    scores = work.scores(system)
    assert scores.isfinite().all()
    with batch_size(40_000), torch.device("meta"):  # a tensor made with no device would fail
        assert_close(work.scores(system), scores, atol=2e-3, rtol=1e-3)


def test_training_makes_no_tensor_on_the_default_device(work, trained):
    with torch.device("meta"):
        system = work.trained(Settings().updated({"model.gaussians": 3}))
    assert_close(system.system.background.model.means, trained({}).system.background.model.means)


@pytest.mark.parametrize("changes", [*VARIANTS, JFA], ids=str)
def test_planted_speakers_are_told_apart(work, trained, changes):
    voices = planted.random_speakers(planted.random_hmm(8, 8, stay=0.82), 5, spread=0.6, seed=1)
    own = work._replace(
        enrolment=planted.speak(voices, work.owners.tolist(), seed=5),
        tests=planted.speak(voices, np.arange(5).repeat(3).tolist(), seed=6),
    )
    scores = own.scores(trained(changes))
    assert (scores[work.targets, None] > scores[~work.targets]).double().mean() > 0.9


def test_the_score_is_figure_14s_and_shortcuts_stay_below_it(work, trained):
    method = trained({"scoring.beam": inf, "scoring.silence": True})
    system = method.system
    models = system.enroll(work.enrolment, work.owners).models
    batch = next(work.tests.batches(planted.UNITS.network))
    batch = batch.rows(batch.phrase.argsort()[work.trials.phrases])
    claimed = reference.forward(build_trellis(models, batch, work.trials.speakers)[0], True)
    anyone = reference.forward(build_trellis(system.background.model, batch)[0], True)
    exact = (claimed - anyone) / batch.frames.lengths
    assert_close(work.scores(method), exact, atol=1e-5, rtol=0)
    shared, banded = (
        work.scores(trained({"scoring.beam": beam, "scoring.silence": True})) for beam in (0, 30)
    )
    assert (shared < banded + 1e-4).all()
    assert_close(banded, exact, atol=1e-3, rtol=0)


@pytest.mark.parametrize("beam", [0, 30])
@pytest.mark.parametrize("unit", ["phone", "state"])
def test_unit_averages_worked_out_frame_by_frame(work, trained, unit, beam):
    method = trained(
        {"normalization": f"{unit}_average", "scoring.beam": beam, "scoring.silence": True}
    )
    system = method.system
    background, models = system.background.model, system.enroll(work.enrolment, work.owners).models
    batch = next(work.tests.select([0]).batches(planted.UNITS.network))

    def path_of(model):
        return reference.viterbi(build_trellis(model, batch)[0], 0.0).path[0]

    def by_frame(model, path):
        pdfs, stays = batch.graphs.pdfs[0, path], path == torch.cat([path[1:], torch.tensor([-1])])
        stay = model.log_stay[0, pdfs].exp()
        return (
            model(batch.frames.features)[0, range(len(path)), pdfs]
            + stay.where(stays, 1 - stay).log()
        )

    path = path_of(background)
    ratios = by_frame(models, path_of(models) if beam else path) - by_frame(background, path)
    units = path // 3 if unit == "phone" else path
    expected = np.mean([ratios[units == own].mean() for own in units.unique()])
    assert float(work.scores(method)[0]) == pytest.approx(expected, abs=1e-4)


def test_a_shortlist_of_every_gaussian_is_the_whole_mixture(work, trained):
    full, listed = (
        work.scores(trained({"system": "gmm_ubm", "scoring.top_gaussians": top}))
        for top in (None, 9)
    )
    assert_close(listed, full, atol=1e-4, rtol=0)


def test_a_ubm_by_gender_gives_each_half_the_same_weight():
    frames = [torch.randn(300, 2) + 9, *(torch.randn(3, 300, 2) - 9)]
    speech = Speech(
        Phrases(Features.of(frames), [()] * 4), planted.LEXICON, [*"abcd"], ["f", "m", "m", "m"]
    )
    model = GmmTrainer(gaussians=4, by_gender=True).train(speech).model
    assert float(model.log_weights.exp()[model.means[..., 0] > 0].sum()) == pytest.approx(0.5)


HOSTILE = {
    "constant feature": lambda x: torch.cat([x[:, :1] * 0 + 7, x[:, 1:]], 1),
    "repeated frames": lambda x: x[:1].expand_as(x),
    "digital silence": torch.zeros_like,
}


@pytest.mark.parametrize("changes", VARIANTS, ids=str)
@pytest.mark.parametrize("kind", [*HOSTILE, "one phrase"])
def test_hostile_data_gives_numbers(work, kind, changes, tmp_path_factory):
    """One phrase has fewer frames than Gaussians, and leaves most phones unseen."""
    if kind in HOSTILE:
        parts = ("background", "enrolment", "tests")
        work = work._replace(
            **{name: changed(getattr(work, name), HOSTILE[kind]) for name in parts}
        )
    else:
        work = work._replace(background=work.background.select([0]))
    settings = Settings().updated({"model.gaussians": 2 if kind in HOSTILE else 512, **changes})
    system = work.trained(settings, Cache(tmp_path_factory.getbasetemp() / "hostile"))
    assert work.scores(system).isfinite().all()


@pytest.mark.parametrize("changes", [*VARIANTS, JFA], ids=str)
def test_silent_tests_and_silent_speakers_are_not_judged(work, trained, changes):
    tests, enrolment = list(work.tests.features.shards), list(work.enrolment.features.shards)
    tests[0], enrolment[6:12] = tests[0][:0], [own[:0] for own in enrolment[6:12]]
    broken = work._replace(
        tests=Phrases(Features.of(tests), work.tests.prompts),
        enrolment=Phrases(Features.of(enrolment), work.enrolment.prompts),
    )
    unjudged = (work.trials.phrases == 0) | (work.trials.speakers == 1)
    assert broken.scores(trained(changes)).isnan().equal(unjudged)
    silent = work._replace(tests=changed(work.tests, lambda x: x[:0]))
    assert silent.scores(trained(changes)).isnan().all()
