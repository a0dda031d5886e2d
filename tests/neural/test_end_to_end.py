"""A user's front-end, trained through enrolment and the HMM's score."""

import csv
import shutil
from pathlib import Path

import pytest
import torch

from spkver import InputError, Verifier, evaluate, train
from spkver.data.kaldi import read_data_directory
from spkver.serving.model_files import Model, load
from spkver.settings.presets import preset
from tests.test_docs import blocks

EXAMPLE = Path(__file__).parents[2] / "examples/filter_bank"


@pytest.fixture
def learnt(quick, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    changes = preset("frontend", "filter_bank", EXAMPLE) | {"trainer.max_epochs": 3}
    return quick.updated(changes | {"out": tmp_path / "out", "cache.dir": tmp_path / "cache"})


def weights(settings, name):
    (path,) = Path(settings.out).glob(f"checkpoints/*/{name}.ckpt")
    return torch.load(path, weights_only=True)


def test_the_epoch_of_the_least_held_out_eer_is_kept(learnt):
    evaluate(learnt)
    logs = Path(learnt.out).glob("training/*/metrics.csv")
    rows = [row for log in logs for row in csv.DictReader(log.read_text().splitlines())]
    eers = [float(row["held_out_eer"]) for row in rows if row.get("held_out_eer")]
    best = weights(learnt, "best")
    assert len(eers) == 3 and best["epoch"] == eers.index(min(eers))
    assert (best["state_dict"]["network.module.log_widths"] != -0.7).all()


def test_more_epochs_go_on_from_fewer(learnt, tmp_path):
    evaluate(learnt.updated({"trainer.max_epochs": 1}))
    evaluate(learnt)
    unbroken = learnt.updated({"out": tmp_path / "unbroken", "cache.dir": None})
    evaluate(unbroken)
    assert len(list(Path(learnt.out).glob("checkpoints/*"))) == 1
    resumed, expected = (weights(s, "latest")["state_dict"] for s in (learnt, unbroken))
    torch.testing.assert_close(resumed, expected)


def test_two_processes_and_the_groups(spkver, where, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    groups = "loss=pairwise optimizer=sgd scheduler=plateau callbacks=early_stopping trainer=mixed"
    sizes = "model.gaussians=2 trainer.devices=2 trainer.max_epochs=2 episodes.speakers=2"
    arguments = f"--config-dir={EXAMPLE}", "frontend=filter_bank", *groups.split(), *sizes.split()
    status, _, errors = spkver("evaluate", *where, *arguments)
    assert status == 0, errors
    (path,) = tmp_path.glob("out/checkpoints/*/latest.ckpt")
    checkpoint = torch.load(path, weights_only=True)
    assert checkpoint["lr_schedulers"] and "loss.shift" in checkpoint["state_dict"]
    assert "momentum" in checkpoint["optimizer_states"][0]["param_groups"][0]


def test_a_training_setting_with_nothing_to_train_is_refused(quick):
    with pytest.raises(InputError, match="optimizer"):
        evaluate(quick.updated({"optimizer": "sgd"}))


def test_only_the_top_layer_of_an_encoder_learns(quick, tiny, tmp_path):
    original, folder = tiny("Wav2Vec2Model")
    encoder = {"pretrained": folder, "layer": 2, "train": True}
    changes = {"frontend": encoder, "trainer.max_epochs": 1, "protocol.dir": None, "out": tmp_path}
    path = train(quick.updated(changes))
    shutil.rmtree(folder)
    stored, before = (
        load(path, Model, "cpu").members[0].frontend.state_dict(),
        original.state_dict(),
    )
    changed = {
        name
        for name, weight in before.items()
        for key in stored
        if key.endswith(f".{name}") and not torch.equal(stored[key], weight)
    }
    assert changed and all(name.startswith("encoder.layers.1.") for name in changed)


class Spectrum(torch.nn.Module):
    def forward(self, waveform):
        frames = waveform.unfold(1, 128, 64)
        return (torch.fft.rfft(frames).abs() + 1e-3).log().mean(1)


@pytest.mark.parametrize("source", ["folder", "exported"])
def test_an_embedding_is_stored_whole(quick, tiny, corpus, tmp_path, source):
    (tmp_path / "network").mkdir()
    if source == "folder":
        network = tiny("WavLMForXVector", tmp_path / "network")[1]
        system = {"system": "fusion", "fusion.members": ["hmm_map", "embedding"]}
    else:
        shapes = [{1: torch.export.Dim.AUTO}]
        program = torch.export.export(Spectrum(), (torch.randn(1, 4000),), dynamic_shapes=shapes)
        torch.export.save(program, network := tmp_path / "network/spectrum.pt2")
        system = {"system": "embedding", "model.gaussians": None}
    model = train(quick.updated(system | {"embedding.pretrained": network, "out": tmp_path}))
    shutil.rmtree(tmp_path / "network")

    verifier = Verifier(tmp_path / "store", model, trust_code=source == "exported")
    known = read_data_directory(corpus).utterances
    said = {name: (utterance.source.path, utterance.text) for name, utterance in known.items()}
    verifier.enroll("s00", *zip(*(said[f"s00-0{i}"] for i in range(4)), strict=True))
    user, *others = (verifier.verify("s00", *said[f"s0{i}-07"]).llr for i in (0, 2, 4, 6))
    assert user > sorted(others)[1]


@pytest.mark.filterwarnings("ignore:::lightning")
def test_the_manuals_own_trainer(corpus, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus, "my-corpus")
    code = blocks(EXAMPLE.parents[1] / "docs/neural.md", "python")[1]
    exec(code, {})
    assert len(list(tmp_path.rglob("*.ckpt"))) == 1
