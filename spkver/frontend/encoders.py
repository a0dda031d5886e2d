"""Hugging Face's speech encoders, from waveforms to the output of one layer."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.functional import gelu

from spkver.errors import InputError
from spkver.frontend.padding import Padded, padded, unpadded

_FAMILIES = ("wav2vec2", "hubert", "wavlm", "whisper")
_SHORTEST_XVECTOR = 0.5  # seconds; its layers need 0.3 s of context


class Encoder(nn.Module):
    """What normalises over time runs on each row alone, since padding would change it.

    The transformer layers take all rows together, under a mask.
    """

    def __init__(self, model: Any, inputs: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.sample_rate = model, inputs, inputs.sampling_rate
        config = {k: v for k, v in model.config.to_dict().items() if k != "_name_or_path"}
        self.description = [json.dumps(config, default=str), inputs.to_json_string()]

    @property
    def layers(self) -> nn.ModuleList:
        """Those of the transformer."""
        raise InputError("an x-vector model cannot be trained as a front-end")

    def normalised(self, waveform: Tensor) -> Tensor:
        """As a batch of one."""
        if self.inputs.do_normalize:
            waveform = nn.functional.layer_norm(waveform, waveform.shape, eps=1e-7)
        return waveform[None]


class Wav2Vec(Encoder):
    """Also HuBERT and WavLM."""

    def __init__(self, model: Any, inputs: Any, layer: int) -> None:
        super().__init__(model, inputs)
        if model.config.do_stable_layer_norm and layer < len(model.encoder.layers):
            model.encoder.layer_norm = nn.Identity()  # it follows the last layer
        model.encoder.layers, model.adapter = model.encoder.layers[:layer], None

    @property
    def layers(self) -> nn.ModuleList:
        return self.model.encoder.layers

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        model, rows = self.model, unpadded(waveforms, lengths)
        frames, lengths = padded(
            [model.feature_extractor(self.normalised(row))[0].T for row in rows]
        )
        hidden = model.feature_projection(frames)
        hidden = hidden[0] if isinstance(hidden, tuple) else hidden
        with warnings.catch_warnings():  # of WavLM's own masks
            warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")
            return model.encoder(hidden, _real(hidden, lengths)).last_hidden_state, lengths


class XVector(Encoder):
    """It pools over time, so each row runs alone."""

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        shortest, rows = round(_SHORTEST_XVECTOR * self.sample_rate), unpadded(waveforms, lengths)
        repeated = (row.repeat(-(-shortest // len(row))) for row in rows)
        return padded([self.model(self.normalised(row)).embeddings for row in repeated])


class Whisper(Encoder):
    """On the speech alone, with no padding to 30 s. Longer speech is cut into such pieces."""

    filters: Tensor

    def __init__(self, model: Any, inputs: Any, layer: int) -> None:
        super().__init__(model.encoder, inputs)
        if layer < len(self.model.layers):
            self.model.layers, self.model.layer_norm = self.model.layers[:layer], nn.Identity()
        self.register_buffer("filters", torch.from_numpy(inputs.mel_filters), persistent=False)

    @property
    def layers(self) -> nn.ModuleList:
        return self.model.layers

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        model, positions = self.model, self.model.embed_positions.weight
        log_mels = map(self._log_mels, unpadded(waveforms, lengths))
        rows = [gelu(model.conv2(gelu(model.conv1(row)))).T for row in log_mels]
        hidden, sizes = padded([piece for row in rows for piece in row.split(len(positions))])
        hidden = hidden + positions[: hidden.shape[1]]
        mask = torch.where(_real(hidden, sizes), 0, -torch.inf)[:, None, None].to(hidden)
        for layer in model.layers:
            hidden = layer(hidden, mask)
        frames = torch.cat(unpadded(model.layer_norm(hidden), sizes))
        return padded(frames.split([len(row) for row in rows]))

    def _log_mels(self, waveform: Tensor) -> Tensor:
        size, shift = self.inputs.n_fft, self.inputs.hop_length
        window = torch.hann_window(size, device=waveform.device)
        power = waveform.stft(size, shift, window=window, return_complex=True)[:, :-1].abs() ** 2
        log_mels = (self.filters.T @ power).clamp(min=1e-10).log10()
        return log_mels.maximum(log_mels.max() - 8) / 4 + 1


def load_encoder(name: str, layer: int | None) -> Encoder:
    """By its name on the hub, or from a folder. With no `layer`, an x-vector model."""
    with _transformers(name) as library:
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        whisper = config.model_type == "whisper"
        if layer is None and not any(
            "XVector" in architecture for architecture in config.architectures or ()
        ):
            raise InputError(f"{name} is no x-vector model; embedding.layer=N pools a layer of it")
        if layer is not None and config.model_type not in _FAMILIES:
            raise InputError(f"{name} is a {config.model_type}, not one of {', '.join(_FAMILIES)}")
        if (layer or 0) > config.num_hidden_layers:
            raise InputError(f"layer={layer}: {name} has {config.num_hidden_layers} layers")

        kind = library.AutoModelForAudioXVector if layer is None else library.AutoModel
        model, report = kind.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
        model.base_model.masked_spec_embed = None  # for training only, and not in every file
        if missing := sorted(key for key in report["missing_keys"] if "masked_spec" not in key):
            raise InputError(f"{name}: its weights lack {missing[0]}")

        if not Path(name).is_dir() or any(Path(name).glob("*processor_config.json")):
            inputs = library.AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
        elif whisper:
            inputs = library.WhisperFeatureExtractor(config.num_mel_bins)
        else:
            inputs = library.Wav2Vec2FeatureExtractor()
    return _encoder(model, inputs, layer)


def described_encoder(description: list[str], layer: int | None) -> Encoder:
    """With random weights, from the `description` of one that was loaded."""
    settings, of_inputs = map(json.loads, description)
    with _transformers(settings["model_type"]) as library:
        config = library.AutoConfig.for_model(**settings)
        kind = library.AutoModelForAudioXVector if layer is None else library.AutoModel
        model = kind.from_config(config, dtype=torch.float32, trust_remote_code=False)
        model.base_model.masked_spec_embed = None
        whisper = config.model_type == "whisper"
        inputs = library.WhisperFeatureExtractor if whisper else library.Wav2Vec2FeatureExtractor
        return _encoder(model, inputs.from_dict(of_inputs), layer)


def _encoder(model: Any, inputs: Any, layer: int | None) -> Encoder:
    if layer is None:
        return XVector(model, inputs)
    return (Whisper if model.config.model_type == "whisper" else Wav2Vec)(model, inputs, layer)


def _real(frames: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(frames.shape[1], device=frames.device) < lengths[:, None]


@contextmanager
def _transformers(name: str) -> Iterator[Any]:
    """The library, without its bars and reports, and with its errors as one line."""
    try:
        import transformers
    except ImportError:
        raise InputError(f"{name} needs: pip install 'spkver[neural]'") from None
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield transformers
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"cannot load {name}: {str(error).strip().splitlines()[0]}") from None
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
