import re
import shutil
import subprocess
from random import Random

import pytest

from spkver.evaluation.words import Verdicts, WordErrors


def test_errors_worked_out():
    errors = WordErrors.of(["abcd", "abc", "ab"], ["axcde", "ac", "ab"])
    assert errors == (9, 1, 1, 1, 3, 2)
    assert (errors.word_accuracy, errors.sentence_accuracy) == pytest.approx((200 / 3, 100 / 3))


@pytest.mark.skipif(not shutil.which("sctk"), reason="sclite, from Debian's sctk, is not here")
def test_counts_agree_with_sclite(tmp_path):
    rng = Random(0)
    sides = [[rng.choices("abcde", k=rng.randint(1, 9)) for _ in range(3000)] for _ in "rh"]
    for name, side in zip("rh", sides, strict=True):
        (tmp_path / name).write_text(
            "".join(f"{' '.join(own)} (s_{i:04})\n" for i, own in enumerate(side))
        )
    command = ["sctk", "sclite", "-r", "r", "-h", "h", "-i", "spu_id", "-o", "pra", "stdout"]
    report = subprocess.check_output(command, cwd=tmp_path, text=True)
    expected = [tuple(map(int, own)) for own in re.findall(r"#I\) \d+ (\d+) (\d+) (\d+)", report)]
    found = [WordErrors.of([said], [heard]) for said, heard in zip(*sides, strict=True)]
    assert [(own.substitutions, own.deletions, own.insertions) for own in found] == expected


@pytest.mark.parametrize(
    ("shares", "rates"),
    [
        ((92.55, 1.28, 0.30, 1.02, 4.85), (80.09, 1.09, 2.30)),
        ((92.57, 0.79, 0.49, 0.73, 5.36), (88.10, 0.78, 1.52)),
        ((93.19, 1.15, 0.19, 0.11, 5.36), (82.84, 0.12, 1.26)),
    ],
)
def test_the_papers_shares_give_its_rates(shares, rates):
    verdicts = Verdicts(*shares)
    assert (verdicts.trr, verdicts.frr, verdicts.cer) == pytest.approx(rates, abs=0.005)


def test_each_sentence_gets_one_verdict():
    heard = ["ab"] * 4 + ["ax"] * 3 + ["abc"] * 3
    accepted = [True, True, True, False, True, False, False, True, True, False]
    assert Verdicts.of(["ab"] * 10, heard, accepted) == (30, 10, 20, 10, 30)
