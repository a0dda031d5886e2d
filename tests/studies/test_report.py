import csv
import json
from dataclasses import asdict
from itertools import product

import pytest
import torch

from spkver.evaluation.confidence import Key, interval
from spkver.evaluation.metrics import summary
from spkver.files import FAILURE, write_json, write_text
from spkver.settings import Settings
from spkver.studies.report import paired, report
from spkver.systems.methods import Design


def run(folder, changes=(), gap=2.0, speakers="abcdefgh", order=1):
    """Leaves what `evaluate` does, with target scores `gap` above the others."""
    pairs = [(a, b, take) for a in speakers for b in speakers for take in range(5)]
    key = Key.of([a == b for a, b, _ in pairs], [pair[:2] for pair in pairs])
    noise = torch.randn(len(pairs), generator=torch.Generator().manual_seed(0))
    scores = (noise.double() + gap * key.targets).round(decimals=6)
    rows = list(zip(pairs, scores.tolist(), strict=True))[::order]
    write_text(folder / "scores.txt", "".join(f"{a} {b}{n} {s}\n" for (a, b, n), s in rows))
    lines = (f"{a} {b}{n} {'non' * (a != b)}target {a} {b}\n" for (a, b, n), _ in rows)
    write_text(folder / "key.txt", "".join(lines))
    settings = Design.of(Settings().updated({"out": folder, **dict(changes)})).settings
    figures = summary(scores, key.targets) | {"eer_interval": interval(scores, key)}
    figures |= {"trials": {"all": len(rows)}, "config": asdict(settings)}
    write_json(folder / "results.json", figures)
    return "{:.2f} ({:.1f} to {:.1f})".format(figures["eer"], *figures["eer_interval"])


def tidy(folder):
    return list(csv.DictReader((folder / "report" / "report.csv").read_text().splitlines()))


AXES = {"model.gaussians": (5, 10), "adaptation.classes": (2, 16), "seed": (0, 1)}
AXES |= {"normalization": ("none", "tnorm")}


@pytest.mark.parametrize("count", range(5))
def test_any_number_of_axes(tmp_path, count):
    axes, texts = list(AXES)[:count], []
    for index, values in enumerate(product(*map(AXES.get, axes))):
        name = ",".join(map("{}={}".format, axes, values, strict=True)) or "default"
        texts.append(run(tmp_path / name, zip(axes, values, strict=True), gap=index / 5))
    page, latex = report(tmp_path), (tmp_path / "report" / "report.tex").read_text()
    assert all(text in page and text in latex for text in texts)
    tables = 2 ** max(0, count - 2)
    assert latex.count(r"\begin{tabular}") == tables
    assert len(list(tmp_path.glob("report/*.png"))) == 1 + tables * (2 if count else 1)
    rows = tidy(tmp_path)
    assert list(rows[0])[: count + 1] == [*axes, "status"]
    assert [f"{float(row['eer']):.2f}" for row in rows] == [text.split()[0] for text in texts]
    if count == 2:
        assert f"| 2 | {texts[0]} | {texts[2]} |\n| 16 | {texts[1]} | {texts[3]} |" in page


def test_a_setting_that_follows_from_another_is_no_axis(tmp_path):
    run(tmp_path / "a", {"system": "hmm_map"}), run(tmp_path / "b", {"system": "gmm_ubm"})
    assert "| system | EER |" in report(tmp_path)
    assert [row["model.gaussians"] for row in tidy(tmp_path)] == ["256", "8"]


def test_presets_and_repeats_are_named(tmp_path):
    run(tmp_path / "a" / "frontend=htk", {"frontend.cmn": False})
    run(tmp_path / "a" / "frontend=thesis")
    assert "| frontend | EER |\n| --- | --- |\n| htk |" in report(tmp_path)
    run(tmp_path / "b" / "frontend=thesis")
    assert "b/frontend=thesis" in report(tmp_path)


def test_a_failure_hides_the_results_of_an_earlier_attempt(tmp_path):
    old, _ = run(tmp_path / "seed=0", gap=1), run(tmp_path / "seed=1", {"seed": 1})
    write_json(tmp_path / "seed=0" / FAILURE, {"error": "a|b", "config": asdict(Settings())})
    page = report(tmp_path)
    assert old not in page and "| 0 | failed |" in page and r"a\|b" in page
    assert [row["status"] for row in tidy(tmp_path)] == ["failed", "finished"]


def test_pooling_joins_the_folds_trials(tmp_path):
    for name, seed, speakers, gap in (
        ("a", 0, "abcd", 1),
        ("b", 0, "efgh", 3),
        ("c", 1, "abcd", 1),
    ):
        run(tmp_path / name, {"protocol.dir": f"/data/{speakers}", "seed": seed}, gap, speakers)
    assert "only 1 of 2 folds" in report(tmp_path, pool=True)
    worse, better = (json.loads((tmp_path / n / "results.json").read_text())["eer"] for n in "ab")
    pooled, _ = tidy(tmp_path)
    assert better < float(pooled["eer"]) < worse and "protocol.dir" not in pooled


def test_the_paired_test(spkver, tmp_path):
    run(tmp_path / "good", gap=3), run(tmp_path / "poor", gap=1)
    run(tmp_path / "reordered", gap=3, order=-1)
    better = paired(tmp_path / "good", tmp_path / "poor")
    assert better.low < better.points < better.high < 0 and better.p_value < 0.01
    assert paired(tmp_path / "good", tmp_path / "reordered") == (0, 0, 0, 1)
    printed = spkver("report", tmp_path / "good", "--against", tmp_path / "poor")[1]
    assert f"{better.points:+.2f} points" in printed


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("a --against other", "different trials"),
        ("two --against a", "holds 2 runs"),
        ("nowhere", "no run"),
        ("foreign", "not written by spkver"),
        ("cut", "scores.txt"),
    ],
)
def test_bad_input_gives_one_line(spkver, tmp_path, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "two/a", "two/b", "cut"):
        run(tmp_path / name)
    run(tmp_path / "other", speakers="xyz")
    write_text(tmp_path / "foreign" / "results.json", "[]")
    write_text(tmp_path / "cut" / "scores.txt", "a a0 1.0\n")
    status, _, errors = spkver("report", *arguments.split())
    assert status == 2 and errors.count("\n") == 1 and named in errors


def test_runs_whose_trials_have_prompts(spkver, where, tmp_path):
    sweep = ["model.gaussians=2", "text.wrong=random", "system=hmm_map,hmm_mllr"]
    assert spkver("evaluate", "-m", *where, *sweep)[0] == 0
    runs = sorted(tmp_path.glob("out/system=*"))
    eers = [json.loads((own / "results.json").read_text())["eer"] for own in runs]
    status, page, _ = spkver("report", tmp_path / "out")
    assert status == 0 and all(f"| {eer:.2f} (" in page for eer in eers)
    assert paired(*runs).points == pytest.approx(eers[0] - eers[1])


def test_a_cell_gets_its_classes_or_is_marked(spkver, where, tmp_path):
    sweep = ["model.gaussians=1,2,99", "adaptation.classes=1,2,64"]
    assert spkver("evaluate", "-m", *where, "training.iterations=1", *sweep)[0] == 0
    out = tmp_path / "out"
    assert len({path.read_text() for path in out.glob("*/scores.txt")}) == 9
    page, latex = report(out), (out / "report/report.tex").read_text()
    for row in tidy(out):
        assert ("of the Gaussians" in row["note"]) == (row["model.gaussians"] == "99")
        assert ("of 64 classes" in row["note"]) == (row["adaptation.classes"] == "64")
    assert page.count(") †") == latex.count(r") \dag") == 5
