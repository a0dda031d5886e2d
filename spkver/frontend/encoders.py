"""Hugging Face's speech encoders, from waveforms to the output of one layer."""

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
    """Runs each row alone: these models normalise over time, so padding would change them."""

    def __init__(self, model: Any, inputs: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.sample_rate = model, inputs, inputs.sampling_rate
        self.description = model.config.to_json_string() + inputs.to_json_string()

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        return padded([self.encode(waveform) for waveform in unpadded(waveforms, lengths)])

    def encode(self, waveform: Tensor) -> Tensor:
        """[samples] to [frames, dim]."""
        raise NotImplementedError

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

    def encode(self, waveform: Tensor) -> Tensor:
        return self.model(self.normalised(waveform)).last_hidden_state[0]


class XVector(Encoder):
    def encode(self, waveform: Tensor) -> Tensor:
        times = -(-round(_SHORTEST_XVECTOR * self.sample_rate) // len(waveform))
        return self.model(self.normalised(waveform.repeat(times))).embeddings


class Whisper(Encoder):
    """On the speech alone, with no padding to 30 s. Longer speech is cut into such pieces."""

    filters: Tensor

    def __init__(self, model: Any, inputs: Any, layer: int) -> None:
        super().__init__(model.encoder, inputs)
        if layer < len(self.model.layers):
            self.model.layers, self.model.layer_norm = self.model.layers[:layer], nn.Identity()
        self.register_buffer("filters", torch.from_numpy(inputs.mel_filters), persistent=False)

    def encode(self, waveform: Tensor) -> Tensor:
        model, positions, pieces = self.model, self.model.embed_positions.weight, []
        frames = gelu(model.conv2(gelu(model.conv1(self._log_mels(waveform))))).T
        for piece in frames.split(len(positions)):
            hidden = (piece + positions[: len(piece)])[None]
            for layer in model.layers:
                hidden = layer(hidden, None)
            pieces.append(model.layer_norm(hidden[0]))
        return torch.cat(pieces)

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
    if layer is None:
        return XVector(model, inputs)
    return (Whisper if whisper else Wav2Vec)(model, inputs, layer)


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
