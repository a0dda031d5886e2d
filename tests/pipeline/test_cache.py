import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import soundfile
import torch

from spkver import cache as caching
from spkver import storage
from spkver.cache import Cache, locked
from spkver.pipeline.evaluation import evaluate
from spkver.pipeline.housekeeping import entries, prune

ROOT = Path(__file__).parents[2]
DAY = 86400


@pytest.fixture
def written(monkeypatch):
    """The paths of the entries that are computed."""
    paths, save = [], storage.save
    monkeypatch.setattr(storage, "save", lambda path, own: (paths.append(path), save(path, own)))
    return paths


def scores(settings, changes=()):
    evaluate(settings.updated(dict(changes)))
    return Path(settings.out, "scores.txt").read_text()


def python(code, *arguments, root=ROOT):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)


def test_nothing_is_computed_twice(base, tmp_path, written):
    def stages(changes):
        before = len(written)
        scores(base.updated({"cache.dir": tmp_path}), changes)
        return {path.relative_to(tmp_path).parts[0] for path in written[before:]}

    assert stages({}) >= {"features", "background", "alignments", "statistics", "scores"}
    assert stages({}) == set()
    assert stages({"adaptation.classes": 1}) <= {"scores", "results", "statistics"}
    assert stages({"adaptation.classes": 4}) == {"scores", "results"}
    assert "features" not in stages({"model.gaussians": 4})
    assert "background" not in stages({"model.gaussians": 1})
    assert len(written) == len(set(written))


def test_a_model_continued_from_a_smaller_equals_one_trained_directly(base, tmp_path):
    fresh = base.updated({"cache.dir": tmp_path})
    scores(fresh, {"model.gaussians": 2})
    larger = fresh.updated({"model.gaussians": 4})
    assert scores(larger) == scores(larger, {"cache.dir": None})


def test_changed_audio_text_and_lexicon_are_never_stale(base, corpus, tmp_path):
    root = shutil.copytree(corpus, tmp_path / "corpus")
    settings = base.updated({"corpus.root": root, "model.gaussians": 1})
    name = (root / "protocol" / "trials").read_text().split()[1]

    def reverse_audio_keeping_size_and_date():
        path = root / dict(map(str.split, (root / "wav.scp").read_text().splitlines()))[name]
        status, (samples, rate) = path.stat(), soundfile.read(path)
        soundfile.write(path, samples[::-1], rate)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def edit(file, old, new):
        (root / file).write_text((root / file).read_text().replace(old, new))

    seen = [scores(settings)]
    for change in (
        reverse_audio_keeping_size_and_date,
        lambda: edit("text", f"{name} ", f"{name} 21 "),
        lambda: edit("lexicon.txt", "\nsix ", "\nsix N "),
    ):
        change()
        seen.append(scores(settings))
    assert len(set(seen)) == 4
    cached, fresh = (own.split()[2::3] for own in (seen[-1], scores(settings, {"cache.dir": None})))
    assert [*map(float, cached)] == pytest.approx([*map(float, fresh)], abs=1e-4)


def test_changed_code_is_never_stale(tmp_path, monkeypatch):
    source, cache = tmp_path / "package" / "models" / "gmm.py", Cache(tmp_path / "cache")
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(caching, "__file__", str(tmp_path / "package" / "cache.py"))
    monkeypatch.setattr(caching, "code_version", caching.code_version.__wrapped__)
    found = []
    for number, code in enumerate(["a = 1", "a = 1", "a = 2"]):
        source.write_text(code)
        found.append(cache.fetch("stage", "inputs", lambda own=number: own))
    assert found == [0, 0, 2]


def test_jobs_that_start_together_compute_once(tmp_path):
    def job(number):
        return Cache(tmp_path).fetch("stage", "inputs", lambda: time.sleep(0.1) or number)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(job, range(4)))) == 1


def test_a_killed_job_leaves_nothing_that_blocks(tmp_path):
    cache = Cache(tmp_path)
    path = cache.path("stage", "inputs")
    code = """
import pathlib, sys, time
from spkver.cache import locked
from spkver.files import replacing
with locked(path := pathlib.Path(sys.argv[1])), replacing(path) as partial:
    partial.write_text("half")
    print(flush=True)
    time.sleep(60)"""
    with python(code, path) as job:
        job.stdout.readline()
        job.kill()
    assert [entry.stage for entry in entries(tmp_path)] == ["partial"]
    assert cache.fetch("stage", "inputs", lambda: 7) == 7
    assert [entry.stage for entry in entries(tmp_path)] == ["stage"]


def test_a_damaged_entry_is_computed_again(tmp_path):
    cache = Cache(tmp_path)
    cache.fetch("stage", "inputs", lambda: torch.ones(99))
    os.truncate(cache.path("stage", "inputs"), 200)
    assert cache.fetch("stage", "inputs", lambda: 7) == 7


def aged(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


@pytest.mark.parametrize(
    ("flags", "left"),
    [([], 3), (["--older-than", "1w"], 2), (["--max-size", "0.6MB"], 1), (["--all"], 0)],
)
def test_pruning_removes_the_least_recently_used(spkver, tmp_path, flags, left):
    cache, paths = Cache(tmp_path), []
    for days in (0, 5, 10):
        cache.fetch("scores", days, lambda: torch.zeros(100_000))
        paths.append(aged(cache.path("scores", days), days))
    assert spkver("cache", "--dir", tmp_path)[1].split()[:5] == [
        "scores",
        "3",
        "files",
        "1.2",
        "MB",
    ]
    assert spkver("cache", "prune", "--dir", tmp_path, *flags)[0] == 0
    assert [entry.path for entry in entries(tmp_path)] == paths[:left]


def test_pruning_spares_running_jobs_and_all_that_is_not_ours(tmp_path):
    name, cache = "a" * 32, Cache(tmp_path / "cache")
    storage.save(model := tmp_path / "models" / f"{name}.safetensors", 1)
    storage.save(cache.folder / "models" / "mine.safetensors", 1)
    (cache.folder / "link").symlink_to(model.parent)
    for file in ("notes.txt", f"{name}.safetensors", ".a.partial", f".{name}.00000000.partial"):
        (cache.folder / "models" / file).write_text("not an entry")
    (abandoned := cache.folder / "models" / f".{name}.11111111.partial").touch()
    aged(abandoned, 1)
    with locked(cache.path("scores", 0)):
        before = set(tmp_path.rglob("*"))
        prune(cache.folder, size=0)
        assert before - set(tmp_path.rglob("*")) == {abandoned}


@pytest.mark.parametrize("bad", ["--all", "prune --older-than 3", "clear", "--dir /no/such"])
def test_bad_flags_give_one_line(spkver, bad):
    status, _, errors = spkver("cache", *bad.split())
    assert status == 2 and errors.count("\n") == 1


def test_the_cache_command_needs_no_torch():
    code = "import sys, spkver.cli.main as m; sys.exit(m.main(['cache']) or 'torch' in sys.modules)"
    with python(code) as job:
        assert "total" in job.stdout.read()
    assert job.returncode == 0
