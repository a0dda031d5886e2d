from itertools import product

import numpy as np
import pytest
import torch
from scipy.stats import norm

from benchmarks import planted
from spkver import kernels
from spkver.cache import Cache, caching
from spkver.errors import InputError
from spkver.frontend.features import Features
from spkver.language.english import DIGITS
from spkver.language.lexicon import Lexicon
from spkver.language.vocabulary import named_grammar
from spkver.models.background import Background
from spkver.recognition.decoding import decode, decoding_network, filler_confidence, second_opinion
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Phrases
from spkver.scoring.text import TextCheck
from spkver.scoring.trials import Trials
from spkver.settings import Settings
from spkver.settings.methods import DecodingSettings
from spkver.settings.presets import preset
from spkver.systems.base import Speech
from spkver.systems.methods import Method

UNITS, MODEL = planted.UNITS, planted.random_hmm(2, 12)


def decoded(phrases, model=MODEL, units=UNITS, weights=(1.0,), **options):
    settings = DecodingSettings(**options)
    return decode(model, units, phrases, decoding_network(units, settings), weights, settings.beam)


@pytest.mark.parametrize("grammar", ["digits", "digits:4"])
def test_planted_digits_are_found(grammar):
    phrases = planted.speak(MODEL, [0] * 9, words=4)
    with torch.device("meta"):
        (found,) = decoded(phrases, grammar=grammar)
    assert [own.words for own in found] == phrases.prompts


def test_word_and_phone_times_are_where_the_frames_change():
    pdfs = [0, 1, 2, *UNITS.spell("seven")[0], *UNITS.spell("nine")[0], *UNITS.spell("nine")[0]]
    frames = MODEL.means[0, pdfs, 0].repeat_interleave(2, 0)
    phrases = Phrases(Features.of([frames]), [()])
    ((found,),) = decoded(phrases)
    assert [own[:3] for own in found.spans] == [
        ("", 0, 6),
        ("seven", 6, 36),
        ("nine", 36, 54),
        ("nine", 54, 72),
    ]
    assert [own[:3] for own in found.spans[2].parts] == [
        ("N", 36, 42),
        ("AY", 42, 48),
        ("N", 48, 54),
    ]
    assert " ".join(decoded(phrases, grammar="phones")[0][0].words) == "S EH V AH N N AY N N AY N"


@pytest.mark.parametrize("opw", [0.1, 1.0, 3.0])
def test_the_best_sentence_is_that_of_trying_every_one(opw):
    """The frames are noise, so that the weights decide."""
    phrases, sentences = (
        Phrases(Features.of([torch.randn(40, 12)]), [()]),
        list(product(DIGITS, repeat=2)),
    )
    batch = phrases.batch([0] * 100, [UNITS.network(own) for own in sentences])
    trellis, _ = build_trellis(MODEL, batch)
    scores = kernels.forward(trellis._replace(emissions=opw * trellis.emissions), best=True)
    options = {"language_weight": 2.0, "insertion_penalty": 3.0, "beam": 1e4}
    ((found,),) = decoded(phrases, weights=[opw], grammar="digits:2", **options)
    assert found.words == sentences[scores.argmax()]
    assert found.log_score == pytest.approx(
        float(scores.max()) + 2 * (2 * np.log(0.1) - 3), abs=1e-3
    )


def test_opinions_and_fillers_doubt_noise_and_trust_speech():
    speech = planted.speak(MODEL, [0], words=3).features.shards[0]
    phrases = Phrases(Features.of([speech, 2 * torch.randn(300, 12), speech[:0]]), [()] * 3)
    opinions = decoded(phrases, weights=(1.0, 0.1), insertion_penalty=1.0)
    assert second_opinion(opinions) == [True, False, True]
    trusted, doubted, silent = filler_confidence(
        opinions[0], decoded(phrases, grammar="phones", insertion_penalty=0.0)[0]
    )
    assert trusted > 0 > doubted > silent


def sentences(grammar, node=0):
    if node in grammar.finals:
        yield ()
    for source, target, word, _ in grammar.arcs:
        yield from ((word, *rest) for rest in sentences(grammar, target)) if source == node else ()


def test_grammars_by_name():
    lexicon = Lexicon.built_in()
    assert {" ".join(own) for own in sentences(named_grammar("words:20,21,One", lexicon))} == {
        "twenty",
        "twenty one",
        "one",
    }
    pairs = named_grammar("pairs", lexicon)
    assert set(
        sentences(pairs._replace(arcs=[a for a in pairs.arcs if a[0] != 1], finals=[1]))
    ) == {lexicon.words(f"{number:02}") for number in range(100)}
    assert named_grammar("digits:8", Lexicon.built_in("es")).arcs[-1][:3] == (7, 8, "nueve")
    for name, cause in (
        ("digits:999999999", "500 word arcs"),
        ("digit", "no grammar"),
        ("words:tree", "'tree'"),
    ):
        with pytest.raises(InputError, match=cause):
            named_grammar(name, lexicon)


def test_only_the_right_prompt_has_no_shortfall():
    phrases = planted.speak(MODEL, [0], words=6)
    (said,) = phrases.prompts
    asked = [
        said,
        (*said[:5], "two" if said[5] != "two" else "six"),
        said[:5],
        (*said, "one"),
        said * 20,
    ]
    tests = Phrases(phrases.features.select([0] * 5), asked)
    check = TextCheck(Background(MODEL, UNITS, []), 40.0)
    right, *wrong, too_long = check.shortfalls(
        check.tolerant(MODEL), tests, Trials.all(torch.tensor([0]), 5)
    )
    assert right < 1e-3
    assert min(wrong) > 60
    assert too_long.isnan()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    cache, speech = (
        Cache(tmp_path_factory.mktemp("units")),
        Speech(planted.speak(MODEL, [0] * 60), planted.LEXICON, [], []),
    )

    def train(changes):
        with caching(cache):
            return Method.of(Settings().updated({"model.gaussians": 1, **changes})).system.train(
                speech
            )

    return train


@pytest.mark.parametrize(
    "changes",
    [{"model.units": "words"}, {"model.units": "half_digits"}, preset("experiment", "opw")],
    ids=str,
)
def test_larger_units_learn_planted_digits(trained, changes):
    model, units, _ = trained(changes)
    phrases = planted.speak(MODEL, [0] * 10, seed=9)
    (found,) = decoded(phrases, model, units)
    assert sum(own.words == said for own, said in zip(found, phrases.prompts, strict=True)) >= 7


def test_the_semicontinuous_model_is_the_papers(trained):
    model, units, history = trained(preset("experiment", "opw"))
    assert len(units.labels) == (40 + 10) * 10 + 2 * 8
    assert [(len(own.weights), own.best) for own in model.streams] == [(512, 6)] * 3 + [(64, 2)]
    assert history[-3].log_likelihood < history[-2].log_likelihood < history[-1].log_likelihood

    x, expected = planted.speak(MODEL, [0]).features.shards[0][20], 0
    for stream, columns in zip(model.streams, ([0, 1, 2], [4, 5, 6], [8, 9, 10], [7]), strict=True):
        book = stream.codebook
        densities = norm.pdf(x[columns], book.means[0, 0], book.variances[0, 0].sqrt()).prod(1)
        best = np.argsort(-densities * book.log_weights[0, 0].exp().numpy())[: stream.best]
        expected += np.log(densities[best] @ stream.weights.numpy()[best])
        np.testing.assert_allclose(stream.weights.sum(0), 1, atol=1e-4)
    np.testing.assert_allclose(model(x[None])[0], expected, atol=1e-3)
