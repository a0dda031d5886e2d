"""The shipped model on real voices that it never heard."""

import numpy as np
import pytest

from benchmarks import robustness, surroundings
from spkver import Recognizer, Verifier
from spkver.serving.model_files import ENGLISH


def test_it_has_every_phone_and_a_whole_dictionary(tmp_path):
    verifier = Verifier(tmp_path)
    assert len(verifier.units.trees) == 39 + 1
    assert verifier.lexicon.words("My voice is my password!")[-1] == "password"
    assert all(word in verifier.lexicon for word in ("password", "treasure", "zucchini", "o'clock"))
    assert ENGLISH.stat().st_size < 6e6


@pytest.mark.parametrize(
    ("row", "users"),
    [
        ("3 s of hiss, in enrolment too", 0.9),
        ("a click", 0.9),
        ("pink noise, 15 dB down", 0.8),
        ("white noise, 10 dB down, in enrolment too", 0),
    ],
)
def test_users_pass_and_impostors_do_not(shared, row, users):
    outcome = robustness.on_digits(ENGLISH, row, range(2), 3)
    assert np.mean(outcome.users) >= users
    assert np.mean(outcome.impostors) <= 0.02


def test_the_recordings_that_the_first_release_got_wrong(shared, tmp_path):
    verifier, takes = Verifier(tmp_path), sorted((shared / "cases").glob("enrol-*"))
    verifier.enroll("owner", takes, [path.stem.removeprefix("enrol-") for path in takes])
    cases = [*(shared / "cases").glob("owner*"), *(shared / "cases").glob("stranger*")]
    assert len(cases) == 10
    for path in cases:
        decision = verifier.verify("owner", path, "3 8 4 9 2 0")
        excused = path.stem == "owner-noise" and "too noisy" in decision.reason
        assert excused or decision.accepted == path.name.startswith("owner"), path.name
    assert not verifier.verify("owner", shared / "cases/owner.flac", "my voice is my password")


def test_what_is_not_speech_moves_no_score_and_no_word(shared, tmp_path):
    verifier = robustness.enrolled(tmp_path, ENGLISH, surroundings.unchanged, 0.3, 0)
    rng, recognizer = np.random.default_rng(0), Recognizer()
    for voice, samples, text in robustness.tests(1, 0.3, 0):
        plain = verifier.verify(voice, samples, text, 8000).llr
        for row in ("3 s of hiss at each end", "a click", "a breath"):
            changed = robustness.ROWS[row][1](samples, rng)
            assert verifier.verify(voice, changed, text, 8000).llr == pytest.approx(plain, abs=1)
        padded = surroundings.with_pauses(samples, rng)
        first, second = (recognizer.align(x, text, 8000).words[2] for x in (samples, padded))
        assert second.end - first.end == pytest.approx(3, abs=0.05)


def test_what_cannot_be_judged_is_rejected_with_its_cause(shared, tmp_path):
    verifier = robustness.enrolled(tmp_path, ENGLISH, surroundings.unchanged, 0.3, 0)
    rng = np.random.default_rng(0)
    samples, text = robustness.phrase("theo", np.arange(6), range(25, 50), 0.3, rng)
    noisy = surroundings.in_noise(surroundings.white, -3)(samples, rng)
    brief, word = robustness.phrase("theo", np.array([2]), range(30, 31), 0.3, rng)
    for audio, said, cause in ((noisy, text, "too noisy"), (brief, word, "too short")):
        decision = verifier.verify("theo", audio, said, 8000)
        assert not decision
        assert cause in decision.reason


def test_a_digit_that_differs_or_is_extra_fails(shared):
    passing = robustness.on_text(ENGLISH, range(2), 4)
    assert passing["the same digits"] > 93
    assert max(passing["one other"], passing["one fewer"]) < 15
    assert passing["random digits"] == 0
