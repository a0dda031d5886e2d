"""The whole path from two folders to a table, on small generated trees of synthetic speech."""

import csv
import json

import pytest

from spkver.settings.changes import flattened
from spkver.studies.thesis import TABLES
from tests import trees

QUICK = ("training.iterations=1", "scoring.beam=30")


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_all_on_yoho_and_timit(spkver, tmp_path):
    yoho = trees.yoho(tmp_path / "yoho", 6, sessions=(2, 1), takes=(4, 2))
    timit = trees.timit(tmp_path / "timit", 4)
    where = (f"corpus.root={yoho}", f"background.root={timit}", f"out={tmp_path}")
    status, out, error = spkver("reproduce", "all", *where, *QUICK)
    assert (status, error) == (0, "")
    for name, table in TABLES.items():
        assert (tmp_path / f"{name}.md").exists() == (name != "table10")
        if name != "table10":
            assert len(rows(tmp_path / f"{name}.csv")) == len(table.cells)

    cell = rows(tmp_path / "table2.csv")[8]
    assert (cell["row"], cell["column"], cell["published"]) == ("2 classes", "40 Gaussians", "4.6")
    assert float(cell["low"]) <= float(cell["ours"]) <= float(cell["high"])
    assert "of the Gaussians" in cell["note"]
    assert all(
        not own["ours"] and "has only 8" in own["note"] for own in rows(tmp_path / "table3.csv")
    )
    assert all(
        own["ours"]
        for name in ("table7", "table8", "figure23")
        for own in rows(tmp_path / f"{name}.csv")
    )
    assert (tmp_path / "table2-2-classes.png").exists()
    assert "as published (optimistic)" in out


def test_table10_on_spanish_manifests(spkver, tmp_path):
    biosec, albayzin = (
        trees.biosec(tmp_path / "biosec", 4),
        trees.albayzin(tmp_path / "albayzin", 8),
    )
    where = (
        f"corpus.root={biosec}",
        "corpus.where={microphone:close}",
        f"background.root={albayzin}",
    )
    assert spkver("reproduce", "all", *where, f"out={tmp_path}", *QUICK)[0] == 0
    baum_welch, mllr = rows(tmp_path / "table10.csv")
    assert (baum_welch["published"], mllr["published"]) == ("8.17", "1.68")
    assert float(mllr["ours"]) < 30


def test_the_opw_tables_join_single_digits(spkver, tmp_path):
    voices = trees.Voices()
    for speaker in range(4):
        for digit in range(10):
            for take in range(3):
                voices.write(
                    tmp_path / f"fsdd/{digit}_s{speaker}_{take}.wav",
                    str(digit),
                    speaker,
                    kind="WAV",
                )
    where = (
        "corpus=fsdd",
        f"corpus.root={tmp_path / 'fsdd'}",
        f"out={tmp_path}",
        "training.iterations=2",
    )
    assert spkver("reproduce", "opw_table2", *where)[0] == 0
    cells = [
        own
        for own in rows(tmp_path / "opw_table2.csv")
        if (own["speech"], own["system"]) == ("clean", "OPW 0.2")
    ]
    assert sum(float(own["ours"]) for own in cells[:5]) == pytest.approx(100, abs=0.1)
    first = rows(tmp_path / "opw_table1.csv")[:5]
    assert sum(float(own["ours"]) for own in first[1:]) == pytest.approx(100, abs=0.1)
    assert [own["published"] for own in cells[5:]] == ["88.1", "0.78", "1.52"]


def test_an_override_counts_even_if_it_is_the_usual_default(spkver, where, tmp_path):
    given = {"scoring.beam": 0, "model.gaussians": 2, "adaptation.prior_frames": 500}
    arguments = [f"{name}={value}" for name, value in given.items()]
    assert spkver("reproduce", "table5", *where, *arguments)[0] == 0
    config = json.loads(next(tmp_path.glob("out/runs/*/*/results.json")).read_text())["config"]
    assert flattened(config).items() >= (given | {"adaptation.min_frames": 1000}).items()
    assert spkver("reproduce", "table5", *where, "protocol.dir=nowhere")[0] == 2
    assert {path.suffix for path in tmp_path.glob("out/table5*")} == {".old"}
