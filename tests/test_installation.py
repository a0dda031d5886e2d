"""The project as a user meets it: made by `make`, run as a program, on any platform's paths."""

import json
import ntpath
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path, PureWindowsPath

import pytest

from spkver import Verifier
from spkver.data import layouts
from spkver.data.kaldi import located, read_data_directory
from spkver.serving.verifier import Decision

ROOT, RELEASE = Path(__file__).parents[1], "ab4e8e9"


def test_the_command_says_nothing_on_stderr(python, where, tmp_path):
    pytest.importorskip("triton")  # which reports leaks if it is not shut down well
    script = "import triton, sys; from spkver.cli.main import command; sys.exit(command())"
    assert "EER" in python("-c", script, "evaluate", *where, f"cache.dir={tmp_path}/cache")


def test_the_lock_pins_versions_and_names_no_registry():
    lines = [own for own in (ROOT / "requirements.lock").read_text().splitlines() if own[0] != "#"]
    assert len(lines) > 50 and all("==" in own and "/" not in own for own in lines)


@pytest.mark.parametrize(("found", "rebuilt"), [("3.13", True), ("3.15", False)])
def test_make_rebuilds_an_environment_of_another_python(tmp_path, found, rebuilt):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").write_text(f"#!/bin/sh\necho {found}\n")
    (tmp_path / "bin/python").chmod(0o755)
    (tmp_path / ".installed").touch()
    command = ["make", "install", f"VENV={tmp_path}", "PYTHON=echo"]
    assert ("-m venv --clear" in subprocess.check_output(command, cwd=ROOT, text=True)) == rebuilt


def test_paths_in_a_list_on_windows():
    root = PureWindowsPath(r"C:\my corpus")
    assert located(r"audio\a.wav", root) == "C:/my corpus/audio/a.wav"
    assert located(r"D:\a.wav", root) == "D:/a.wav"
    assert located(r"\\server\share\a.wav", root) == "//server/share/a.wav"


def test_a_layout_on_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.walk", lambda *_, **__: [(r"C:\yoho\enroll\101\1", [], ["26_81_57.wav"])])
        patch.setattr("os.sep", ntpath.sep)
        (utterance,) = layouts._yoho(PureWindowsPath(r"C:\yoho")).utterances.values()
    assert (utterance.speaker, utterance.text) == ("101", "26 81 57")


def test_a_store_that_the_release_writes_gives_its_decisions(python, corpus, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the history back to {RELEASE} is not here")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path)
    known = read_data_directory(corpus).utterances
    said = [(known[name].source.path, known[name].text) for name in known][:20]
    script = f"""
import json, spkver.kernels
from spkver import Verifier
assert spkver.__file__.startswith({str(tmp_path)!r})
with spkver.kernels.uncompiled():
    verifier = Verifier("store")
    verifier.enroll("s00", *zip(*{said[:4]}), trust_text=True)
    print(json.dumps([verifier.verify("s00", *trial) for trial in {said[7::12]}]))
"""
    theirs = json.loads(python("-c", script, cwd=tmp_path))
    verifier = Verifier(tmp_path / "store")
    for trial, decision in zip(said[7::12], theirs, strict=True):
        ours, released = verifier.verify("s00", *trial), Decision(*decision)
        assert (ours.accepted, ours.text_ok) == (released.accepted, released.text_ok)
        assert ours.threshold == pytest.approx(released.threshold)
        assert ours.llr == pytest.approx(released.llr, abs=0.5)  # the release heard the pauses too
