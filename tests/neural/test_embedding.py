import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine
from scipy.stats import multivariate_normal
from torch.testing import assert_close

from benchmarks import planted
from spkver import serialization
from spkver.frontend.features import Features
from spkver.pipeline.evaluation import describe, evaluate
from spkver.recognition.phrases import Phrases
from spkver.scoring.embeddings import Plda
from spkver.scoring.trials import Trials
from spkver.systems.base import Speech
from spkver.systems.embedding import EmbeddingSystem
from spkver.systems.scorer import Scorer


def phrases_of(vectors):
    return Phrases(Features.of(own[None] for own in vectors), [()] * len(vectors))


def trained(backend, vectors, speakers):
    speech = Speech(phrases_of(vectors), planted.LEXICON, list(map(str, speakers.tolist())), [])
    return EmbeddingSystem(backend).fit(speech)


def test_plda_scores_are_the_ratio_of_joint_gaussians():
    between, vectors = torch.tensor([3.0, 0.4]), torch.randn(4, 2)

    def log_same_speaker(own):
        covariance = np.kron(np.ones((len(own),) * 2), between.diag()) + np.eye(own.numel())
        return multivariate_normal(cov=covariance).logpdf(own.flatten())

    expected = (
        log_same_speaker(vectors) - log_same_speaker(vectors[:3]) - log_same_speaker(vectors[3:])
    )
    found = Plda(None, None, between).compare(
        vectors[:3].mean(0, True), torch.tensor([3]), vectors[3:]
    )
    assert float(found) == pytest.approx(expected, abs=1e-5)


def test_cosine_scores_and_silence():
    background, (first, second) = torch.randn(9, 4) + 3, torch.randn(2, 1, 4) + 3
    system, centre = trained("cosine", background, torch.arange(9)), background.mean(0)
    enrolment, tests = (Phrases(Features.of([own, own[:0]]), [()] * 2) for own in (first, second))
    speakers = system.enroll(enrolment, torch.arange(2))
    scores = Scorer(system).scores(speakers, tests, Trials.all(torch.arange(2), 2))
    assert float(scores[0]) == pytest.approx(
        1 - cosine(first[0] - centre, second[0] - centre), abs=1e-5
    )
    assert scores[1:].isnan().all()


def test_plda_learns_to_ignore_a_channel_that_misleads_cosine(tmp_path):
    owners = torch.arange(60).repeat_interleave(6)
    vectors = torch.cat(
        [
            torch.randn(60, 6)[owners] + torch.randn(360, 6) / 4,
            9 * torch.randn(360, 2),
            torch.zeros(360, 2),
        ],
        1,
    )
    trials = Trials.all(torch.arange(10), 30)
    targets, errors = trials.speakers == trials.phrases // 3, {}
    for backend in ("cosine", "plda"):
        system = trained(backend, vectors[60:], owners[60:])
        speakers = system.enroll(phrases_of(vectors[:60:2]), owners[:60:2])
        serialization.save(tmp_path / backend, (system.background, speakers))
        background, loaded = serialization.load(tmp_path / backend)
        tests = phrases_of(vectors[1:60:2])
        with torch.device("meta"):
            scores = Scorer(system.with_background(background)).scores(loaded, tests, trials)
        assert_close(scores, Scorer(system).scores(speakers, tests, trials), atol=1e-3, rtol=0)
        errors[backend] = (scores[targets, None] < scores[~targets]).double().mean()
    assert errors["plda"] < 0.02 and errors["cosine"] > 0.2


def test_an_embedding_module_is_normalised_and_fused(quick, write_module):
    means = "torch.stack([f[:n].mean(0) for f, n in zip(features, lengths // self.shift)])"
    write_module({"features, lengths // self.shift + 1": means})
    settings = quick.updated({"embedding.module": "bands.Bands", "embedding.backend": "plda"})
    alone = evaluate(
        settings.updated({"system": "embedding", "normalization": "snorm"}), swept=["system"]
    )
    assert alone["eer"] < 40 and "Gaussians" not in describe(alone)
    member = {"system": "gmm_ubm", "model.gaussians": 4}
    fused = evaluate(
        settings.updated({"system": "fusion", "fusion.members": [member, "embedding"]}),
        swept=["system"],
    )
    assert [own["system"] for own in fused["members"]] == ["gmm_ubm", "embedding"]
    assert fused["eer"] < 40 and min(fused["fusion"]["weights"]) > 0
