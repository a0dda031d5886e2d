"""The manual's `sh` blocks, and the Python page, run as they stand on synthetic speech."""

import re
import shlex
import shutil
from dataclasses import is_dataclass
from pathlib import Path

import pytest

from spkver import Settings
from tests import trees

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SAID = {"a": "26, 81, 57", "b": "93, 45, 72", "c": "64, 38, 19", "d": "35, 72, 49"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("spkver ")]


@pytest.fixture
def desk(corpus, tmp_path, monkeypatch):
    """A folder with the files that the manual speaks of."""
    voices = trees.Voices()
    for name, text in SAID.items():
        voices.write(tmp_path / f"{name}.wav", text, 1, 16000, kind="WAV")
    shutil.copytree(corpus, tmp_path / "my-corpus")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands_run(spkver, desk, page):
    for arguments in commands(page):
        status, out, error = spkver(*arguments)
        assert status == 0, (arguments, out, error)


def test_the_python_page_runs(desk, capsys):
    for block in blocks(ROOT / "docs/python.md", "python"):
        exec(block, {})
    assert capsys.readouterr().out.startswith("True ")


def test_the_page_on_scores_runs(capsys):
    exec(*blocks(ROOT / "docs/scores.md", "python"), {})
    assert 4 < float(capsys.readouterr().out.split()[0]) < 9  # 6.7% for normals 3 apart


def test_the_page_on_modules_runs(capsys):
    exec(*blocks(ROOT / "docs/modules.md", "python"), {})
    assert capsys.readouterr().out.startswith("torch.Size([16, 200])")


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("experiments/*.md"))], ids=lambda page: page.name
)
def test_links_and_settings_exist(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text):
        linked = page.parent / target
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [own.lower().replace(" ", "-") for own in headings]
    for group, name in re.findall(r"`(\w+)\.([a-z_]+)[=`]", text):
        is_file = name in ("txt", "yaml", "md", "py", "safetensors")
        if is_dataclass(getattr(Settings(), group, None)) and not is_file:
            assert hasattr(getattr(Settings(), group), name), f"{group}.{name}"
