"""Evaluation speech must not reach training, by whatever road."""

import re
import shutil

import pytest
import soundfile

from spkver import InputError, evaluate, train
from spkver.data.recordings import Recordings
from spkver.data.source import Source
from spkver.pipeline.task import Task
from spkver.serving import model_files


def renamed(root):
    """With other names for all its speakers."""
    (root / "utt2spk").write_text(re.sub(r" s", " other", (root / "utt2spk").read_text()))
    return root


@pytest.fixture
def copy(corpus, tmp_path):
    return shutil.copytree(corpus, tmp_path / "copy")


@pytest.mark.parametrize("road", ["link", "detour", "copy", "renamed", "links", "recoded"])
@pytest.mark.parametrize("job", [evaluate, train])
def test_the_evaluation_corpus_is_no_background(base, corpus, copy, tmp_path, road, job):
    if road == "link":
        (root := tmp_path / "link").symlink_to(corpus)
    elif road == "detour":
        root = corpus / "audio" / ".."
    else:
        root = copy if road == "copy" else renamed(copy)
    for path in copy.glob("audio/*") if road in ("links", "recoded") else ():
        path.unlink()
        if road == "links":
            path.symlink_to(corpus / "audio" / path.name)
        else:
            samples, rate = soundfile.read(corpus / "audio" / path.name, dtype="int16")
            soundfile.write(path, samples, rate, format="FLAC")
    with pytest.raises(InputError, match="holds evaluation"):
        job(base.updated({"background.root": root}))


def test_a_namesake_is_refused_until_vouched_for(base, copy):
    """The background speakers alone, under the names of the clients."""
    background = set((copy / "protocol/background").read_text().split())
    speakers = dict(line.split() for line in (copy / "utt2spk").read_text().splitlines())
    lines = (copy / "text").read_text().splitlines(keepends=True)
    (copy / "text").write_text("".join(own for own in lines if own.split()[0] in background))
    shifted = (f"{name} s{int(speakers[name][1:]) ^ 1:02}\n" for name in background)
    (copy / "utt2spk").write_text("".join(shifted))
    settings = base.updated({"background.root": copy})
    with pytest.raises(InputError, match=r"speakers: s00, .*protocol\.namesakes=true"):
        evaluate(settings)
    vouched = evaluate(settings.updated({"protocol.namesakes": True}))
    assert vouched["eer"] == pytest.approx(evaluate(base)["eer"], abs=1)


def test_a_speaker_whom_utt2spk_lacks_could_be_anyone(base, copy):
    for name in ("protocol/trials", "utt2spk"):
        lines = (copy / name).read_text().splitlines(keepends=True)
        (copy / name).write_text("".join(own for own in lines if "s00-07" not in own))
    with (copy / "protocol/background").open("a") as file:
        file.write("s00-07\n")
    with pytest.raises(InputError, match=r"utt2spk lacks speakers.*s00-07"):
        evaluate(base.updated({"corpus.root": copy, "protocol.dir": copy / "protocol"}))


@pytest.mark.parametrize(
    ("other", "same"),
    [
        (Source("a"), True),
        (Source("a", None, 1.1, 3.1), True),
        (Source("a", 0, 2.9, 5.0), False),
        (Source("a", 1, 1.0, 3.0), False),
        (Source("b", 0, 1.0, 3.0), False),
    ],
)
def test_a_recording_that_is_cut_otherwise(other, same):
    assert (other in Recordings([Source("a", 0, 1.0, 3.0)], {"a": "a", "b": "b"})) == same


def test_a_repeated_trial_is_refused(base, copy):
    trials = copy / "protocol/trials"
    trials.write_text(trials.read_text() * 2)
    with pytest.raises(InputError, match="trials:361: this trial is repeated from line 1"):
        evaluate(base.updated({"protocol.dir": copy / "protocol"}))


def test_train_keeps_to_a_generated_protocol(base, tmp_path):
    generated = base.updated({"protocol": {"dir": None, "name": "fold2"}, "out": tmp_path / "a"})
    protocol = Task.read(generated).protocol
    (tmp_path / "background").write_text("\n".join(protocol.background))
    listed = base.updated({"protocol.dir": tmp_path, "out": tmp_path / "b"})
    first, second = (
        model_files.load(train(own), model_files.Model, "cpu").members[0].background.model
        for own in (generated, listed)
    )
    assert first.means.equal(second.means)
