from collections import Counter
from dataclasses import replace

import pytest

from spkver.data.designs import generate
from spkver.data.development import development_folds, with_cohort
from spkver.data.layouts import read_corpus
from spkver.data.protocol import Protocol, utterances_of
from spkver.errors import InputError
from spkver.settings import CorpusSettings, Settings
from tests import trees


@pytest.fixture(scope="module")
def yoho(tmp_path_factory):
    root = trees.yoho(tmp_path_factory.mktemp("yoho"), 138, silent=True)
    return read_corpus(CorpusSettings(str(root), "yoho"))


def counts(protocol):
    labels = Counter(trial.target for trial in protocol.trials)
    return labels[True], labels[False]


def test_yoho_has_the_thesiss_trials(yoho):
    protocol = generate("yoho", yoho, 0)
    assert counts(protocol) == (5520, 18906)
    assert protocol == generate("yoho", yoho, 0) != generate("yoho", yoho, 1)
    for count, sessions in ((6, 1), (24, 1), (96, 4)):
        own = protocol.enrolling_with(count).enroll["101"]
        assert len({yoho.utterances[name].session for name in own}) == sessions
    with pytest.raises(InputError, match="has only 96"):
        protocol.enrolling_with(97)


def test_yoho_t_norm_has_ten_women_and_ten_men_apart(yoho):
    protocol = generate("yoho_tnorm", yoho, 0)
    assert counts(protocol) == (4720, 13806)
    assert Counter(yoho.genders[speaker] for speaker in protocol.cohort) == {"f": 10, "m": 10}
    protocol.check_disjoint(yoho)

    settings = Settings().updated(
        {"cohort.models": 4, "cohort.size": 8, "enrollment.utterances": 6}
    )
    cohort = with_cohort(protocol, yoho, settings).cohort
    first = [yoho.utterances[own[0]] for own in cohort.values()]
    assert len(set(utterances_of(cohort))) == 8 * 4 * 6
    assert len({(one.speaker, one.session) for one in first}) == 32
    assert Counter(yoho.genders[one.speaker] for one in first) == {"f": 16, "m": 16}


def test_biosec_has_the_thesiss_trials(tmp_path):
    manifest = str(trees.biosec(tmp_path, 200, silent=True))
    corpus = read_corpus(CorpusSettings(manifest, where={"Microphone": "close", "language": "es"}))
    assert counts(generate("biosec", corpus, 0)) == (2400, 11175)
    with pytest.raises(InputError, match="choose a microphone"):
        generate("biosec", read_corpus(CorpusSettings(manifest)), 0)


@pytest.fixture
def small(corpus):
    known = read_corpus(CorpusSettings(str(corpus)))
    return known, Protocol.read(corpus / "protocol", known)


def test_development_speakers_are_new_to_their_models(small):
    corpus, protocol = small
    for fold in development_folds(with_cohort(protocol, corpus, Settings()), corpus, Settings()):
        fold.check_disjoint(corpus)
        assert {*fold.tests, *utterances_of(fold.enroll), *fold.background} <= set(
            protocol.background
        )


def test_a_cohort_can_be_held_out(small):
    corpus, protocol = small
    held = with_cohort(
        protocol, corpus, Settings().updated({"cohort": {"size": 2, "hold_out": True}})
    )
    assert len(corpus.by_speaker(held.background)) == 4
    assert not set(corpus.by_speaker(held.background)) & set(
        corpus.by_speaker(utterances_of(held.cohort))
    )


def test_leaks_are_refused(small):
    corpus, protocol = small
    leaks = {
        "background list holds evaluation": {"background": protocol.tests[:1]},
        "cohort list holds evaluation": {"cohort": protocol.enroll},
        "their own enrolment": {"enroll": dict.fromkeys(protocol.enroll, protocol.tests)},
    }
    for cause, change in leaks.items():
        with pytest.raises(InputError, match=cause):
            replace(protocol, **change).check_disjoint(corpus)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("s00 s00-07", "expected a model, an utterance"),
        ("nobody s00-07 target", "not enrolled"),
        ("s00 nothing target", "lacks the audio of nothing"),
        ("s00 s00-07 nontarget", "the other label"),
    ],
)
def test_bad_trials_name_their_line(small, tmp_path, line, cause):
    corpus, protocol = small
    protocol.write(tmp_path)
    assert Protocol.read(tmp_path, corpus) == protocol
    with (tmp_path / "trials").open("a") as file:
        file.write(line)
    with pytest.raises(InputError, match=f"trials:{len(protocol.trials) + 1}: .*{cause}"):
        Protocol.read(tmp_path, corpus)
