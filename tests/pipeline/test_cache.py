import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from math import inf
from pathlib import Path

import pytest
import soundfile
import torch

from spkver import serialization
from spkver.cache import Cache, locked
from spkver.estimation import updates
from spkver.pipeline.evaluation import evaluate
from spkver.pipeline.housekeeping import entries, in_use, prune

ROOT = Path(__file__).parents[2]
DAY = 86400


class Unkeyed(list):
    fingerprint = None


@pytest.fixture
def written(monkeypatch):
    """The paths of the entries that are computed."""
    paths, save = Unkeyed(), serialization.save
    monkeypatch.setattr(
        serialization, "save", lambda path, own: (paths.append(path), save(path, own))
    )
    return paths


def scores(settings, changes=()):
    evaluate(settings.updated(dict(changes)))
    return Path(settings.out, "scores.txt").read_text()


def started(code, *arguments, root=ROOT):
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


def test_a_patched_function_is_run_and_only_later_stages_are_redone(
    base, tmp_path, monkeypatch, written
):
    settings = base.updated({"cache.dir": tmp_path, "system": "hmm_map"})
    stock, map_adapt, before = scores(settings), updates.map_adapt, len(written)

    def stiffer(prior, statistics, floor, tau, parameters):
        return map_adapt(prior, statistics, floor, 2 * tau, parameters)

    with monkeypatch.context() as patch:
        patch.setattr(updates, "map_adapt", stiffer)
        patched = scores(settings)
    assert {path.parent.name for path in written[before:]} == {"scores", "results"}
    assert patched == scores(settings, {"adaptation.tau": 20}) != stock == scores(settings)


def test_editing_a_plot_retrains_nothing(python, where, tmp_path):
    copy = tmp_path / "copy"
    for name in ("spkver", "conf", "hydra_plugins"):
        shutil.copytree(ROOT / name, copy / name)

    def entries_after_a_run():
        python(
            "-m",
            "spkver",
            "evaluate",
            *where,
            f"cache.dir={tmp_path}/cache",
            "model.gaussians=1",
            cwd=copy,
        )
        return {entry.path for entry in entries(tmp_path / "cache")}

    before, plots = entries_after_a_run(), copy / "spkver/evaluation/plots.py"
    plots.write_text(plots.read_text().replace("(%)", "in percent"))
    assert [path.parent.name for path in entries_after_a_run() - before] == ["results"]


def zeros(count):
    return torch.zeros(count)


def test_jobs_that_start_together_compute_once(tmp_path):
    def draw():
        time.sleep(0.1)
        return float(torch.rand(()))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: Cache(tmp_path).fetch("stage", draw), range(4)))) == 1


def test_a_killed_job_leaves_nothing_that_blocks(tmp_path):
    cache = Cache(tmp_path)
    code = """
import pathlib, sys, time
from spkver.cache import locked
from spkver.files import replacing
with locked(path := pathlib.Path(sys.argv[1])), replacing(path) as partial:
    partial.write_text("half")
    print(flush=True)
    time.sleep(60)"""
    with started(code, cache.path("stage", zeros, 7)) as job:
        job.stdout.readline()
        job.kill()
    assert [entry.stage for entry in entries(tmp_path)] == ["partial"]
    assert len(cache.fetch("stage", zeros, 7)) == 7
    assert [entry.stage for entry in entries(tmp_path)] == ["stage"]


def test_a_damaged_entry_is_computed_again(tmp_path):
    cache = Cache(tmp_path)
    cache.fetch("stage", zeros, 99)
    os.truncate(cache.path("stage", zeros, 99), 200)
    assert cache.fetch("stage", zeros, 99).equal(zeros(99))


def test_a_run_cuts_the_cache_down_to_its_limit_but_spares_a_running_job(base, tmp_path):
    settings = base.updated({"cache.dir": tmp_path, "cache.max_gb": 1e-9, "model.gaussians": 1})
    cache = Cache(tmp_path)
    cache.fetch("stage", zeros, 1)
    old = aged(cache.path("stage", zeros, 1), 1)
    with in_use(tmp_path, inf):
        cache.fetch("stage", zeros, 2)
        time.sleep(0.02)
        scores(settings)
        assert not old.exists() and cache.path("stage", zeros, 2).exists()
    time.sleep(0.02)
    scores(settings, {"frontend.cepstra": 8})
    assert not cache.path("stage", zeros, 2).exists()
    assert len({entry.path.parent for entry in entries(tmp_path) if entry.stage == "features"}) == 1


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
        cache.fetch("scores", zeros, 100_000 + days)
        paths.append(aged(cache.path("scores", zeros, 100_000 + days), days))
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
    serialization.save(model := tmp_path / "models" / f"{name}.safetensors", 1)
    serialization.save(cache.folder / "models" / "mine.safetensors", 1)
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
    with started(code) as job:
        assert "total" in job.stdout.read()
    assert job.returncode == 0


def test_the_first_run_of_a_process_has_the_keys_of_its_later_ones(python, corpus, tmp_path):
    """By then it has imported the kernels and started workers."""
    code = f"""
from pathlib import Path
from spkver import Settings, evaluate
where = dict(corpus=dict(root="{corpus}"), protocol=dict(dir="{corpus}/protocol"), out="{tmp_path}")
for _ in range(2):
    evaluate(Settings().updated({{**where, "model.gaussians": 1, "cache.dir": "{tmp_path}/cache"}}))
    print(len(list(Path("{tmp_path}/cache").rglob("*.safetensors"))))
"""
    first, second = python("-c", code).split()
    assert first == second
