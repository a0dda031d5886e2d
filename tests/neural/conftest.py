import re
import sys
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "neural.md").read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def quick(base):
    return base.updated(
        {"system": "hmm_map", "training": {"flat_start_iterations": 4, "iterations": 1}}
    )


@pytest.fixture(scope="session")
def manual():
    """The manual's first block of code in a language."""
    return lambda language: re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture
def write_module(tmp_path, monkeypatch, manual):
    """Makes `bands` importable afresh: the manual's example, with some text replaced."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(changes):
        text = manual("python")
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "bands.py").write_text(text)
        sys.modules.pop("bands", None)

    write({})
    yield write
    sys.modules.pop("bands", None)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Saves a small random model of a family, and returns it with its folder."""
    transformers = pytest.importorskip("transformers")
    like_wav2vec = {
        "hidden_size": 16,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "intermediate_size": 16,
        "conv_dim": (8, 8, 8),
        "conv_kernel": (20, 8, 4),
        "conv_stride": (16, 5, 4),
        "num_conv_pos_embeddings": 8,
        "num_conv_pos_embedding_groups": 2,
        "tdnn_dim": (8,) * 5,
        "xvector_output_dim": 6,
    }
    like_whisper = {
        "d_model": 16,
        "encoder_layers": 3,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 16,
        "decoder_ffn_dim": 16,
        "max_source_positions": 50,
    }

    def make(name, folder=None, **changes):
        kind, folder = getattr(transformers, name), folder or tmp_path_factory.mktemp(name)
        sizes = like_whisper if name.startswith("Whisper") else like_wav2vec
        model = kind(kind.config_class(**sizes, initializer_range=0.2, **changes)).eval()
        model.save_pretrained(folder)
        return model, str(folder)

    return make
