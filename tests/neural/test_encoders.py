from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from spkver import serialization
from spkver.errors import InputError
from spkver.fingerprints import Fingerprints
from spkver.frontend import Pretrained

transformers = pytest.importorskip("transformers")
STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("Wav2Vec2ForCTC", {}),
        ("Wav2Vec2Model", STABLE),
        ("HubertModel", {}),
        ("WavLMModel", STABLE),
        ("WhisperForConditionalGeneration", {}),
    ],
    ids=str,
)
def test_a_layer_is_the_librarys_own_whatever_the_padding(tiny, name, changes):
    model, folder = tiny(name, **changes)
    waveforms, lengths = torch.randn(3, 20000) / 10 + 0.01, torch.tensor([16000, 0, 20000])
    alone, model = waveforms[0, :16000].numpy(), model.base_model
    if name.startswith("Whisper"):
        model, inputs = model.encoder, transformers.WhisperFeatureExtractor(chunk_length=1)
    else:
        inputs = transformers.Wav2Vec2FeatureExtractor()
    expected = model(
        **inputs(alone, sampling_rate=16000, return_tensors="pt"), output_hidden_states=True
    )
    for layer, own in enumerate([*expected.hidden_states[:3], expected.last_hidden_state]):
        network = Pretrained(folder, layer, 16000)
        features, frames = network(waveforms, lengths)
        assert_close(features[0, : frames[0]], own[0], atol=2e-4, rtol=1e-3)
        assert frames[1] == 0 and frames[2] in (61, 62, 63)
        assert not any(
            f"layers.{layer}." in key for key in network.state_dict() if "conv" not in key
        )


def test_an_xvector_is_the_librarys_own_and_short_speech_has_one(tiny):
    model, folder = tiny("WavLMForXVector", use_weighted_layer_sum=True)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    waveforms = torch.randn(2, 12000) / 10
    found, frames = Pretrained(folder, None, 16000)(waveforms, torch.tensor([9000, 1600]))
    assert_close(found[0], model(waveforms[:1, :9000]).embeddings)
    assert frames.tolist() == [1, 1] and found[1].any()


def test_a_stored_encoder_keeps_its_weights(tiny, tmp_path):
    folder = tiny("HubertModel")[1]
    network, speech = Pretrained(folder, 1, 8000), (torch.randn(1, 8000), torch.tensor([8000]))
    serialization.save(path := tmp_path / "stored", network)
    assert_close(serialization.load(path)(*speech), network(*speech))
    assert Fingerprints().of(Pretrained(folder, 1, 8000)) == Fingerprints().of(network)

    tiny("HubertModel", folder)
    assert Fingerprints().of(Pretrained(folder, 1, 8000)) != Fingerprints().of(network)
    assert_close(serialization.load(path)(*speech), network(*speech))
    with pytest.raises(InputError, match="weights have changed"):  # as format 1 stores it
        Pretrained(folder, 1, 8000, checksum=serialization.digest(network.weights))


def test_unusable_models_are_named_in_one_line(tiny, tmp_path):
    folder = tiny("HubertModel")[1]
    transformers.BertConfig().save_pretrained(tmp_path / "text")
    (tmp_path / "empty").mkdir()
    Path(folder, "model.safetensors").write_bytes(b"cut short")
    for name, layer, message in [
        (folder, 4, "has 3 layers"),
        (folder, None, "no x-vector model"),
        (folder, 1, "cannot load"),
        (tmp_path / "text", 1, "is a bert"),
        (tmp_path / "empty", 1, "cannot load"),
    ]:
        with pytest.raises(InputError, match=message) as error:
            Pretrained(str(name), layer, 16000)
        assert "\n" not in str(error.value)
