from dataclasses import replace
from math import inf

import pytest
import torch
from torch.testing import assert_close

from benchmarks import planted
from spkver import serialization
from spkver.cache import Cache
from spkver.frontend.features import Features
from spkver.recognition.alignment import frame_pdfs
from spkver.recognition.phrases import Phrases
from spkver.recognition.prealigned import PrealignedPhrases
from spkver.settings import Settings

TRAINING = {"flat_start_iterations": 5, "iterations": 1}


@pytest.fixture(scope="module")
def work():
    """Eight columns that know only the words, then two that know only the speaker."""
    angles = 1.25 * torch.arange(20)  # the five clients lie evenly around a circle
    voices = 1.5 * torch.stack([angles.cos(), angles.sin()], 1)
    model, noise = planted.random_hmm(1, 8), torch.Generator().manual_seed(1)

    def speak(speakers, seed):
        words = planted.speak(model, [0] * len(speakers), 3, seed)
        frames = [
            torch.cat([own, voices[speaker] + torch.randn(len(own), 2, generator=noise)], 1)
            for own, speaker in zip(words.features.shards, speakers, strict=True)
        ]
        return Phrases(Features.of(frames), words.prompts)

    shape = planted.yoho_shaped("cpu", clients=5, background=1, dim=2, takes=3)
    return shape._replace(
        background=speak([5 + i % 15 for i in range(45)], 1),
        enrolment=speak(shape.owners.tolist(), 2),
        tests=speak([i // 3 for i in range(15)], 3),
    )


@pytest.fixture(scope="module")
def trained(work, tmp_path_factory):
    cache = Cache(tmp_path_factory.mktemp("streams"))
    frontend = {"projection": "pca", "dimensions": 2, "mfccs": "align"}
    settings = Settings().updated(
        {"frontend": frontend, "model.gaussians": 1, "training": TRAINING}
    )
    return lambda changes: work.trained(settings.updated(changes), cache)


def separation(work, scores):
    return (scores[work.targets, None] > scores[~work.targets]).double().mean()


@pytest.mark.parametrize(
    "changes",
    [
        {"system": "hmm_map"},
        {"normalization": "snorm"},
        {"model.units": "triphones"},
        {"system": "dtw"},
    ],
    ids=str,
)
def test_speakers_are_told_apart_by_the_scoring_stream(work, trained, changes):
    assert separation(work, work.scores(trained(changes))) > 0.95


def test_the_aligning_stream_says_nothing_of_the_speaker(work, trained):
    assert separation(work, work.scores(trained({"frontend.mfccs": "score"}))) < 0.7


def test_the_scoring_model_takes_the_guides_path_even_in_a_full_search(work, trained, tmp_path):
    system = trained({})
    guide, (scoring, _, _) = background = system.system.background
    cues = Features.of(own[:, :8] for own in work.tests.features.shards)
    scored = Features.of(own[:, 8:] for own in work.tests.features.shards)
    expected = frame_pdfs(guide.model, guide.units, Phrases(cues, work.tests.prompts))
    guided = PrealignedPhrases(scored, work.tests.prompts, guide, cues)
    assert_close(frame_pdfs(scoring, guide.units, guided), expected)
    assert_close(
        work.scores(trained({"scoring.beam": inf})), work.scores(system), atol=1e-4, rtol=0
    )

    serialization.save(tmp_path / "model", background)
    loaded = replace(
        system, system=system.system.with_background(serialization.load(tmp_path / "model"))
    )
    with torch.device("meta"):
        scores = work.scores(loaded)
    assert_close(scores, work.scores(system))
