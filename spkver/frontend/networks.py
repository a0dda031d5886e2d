"""Networks from outside the project, as front-ends that can be stored and cached."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spkver.cache import stamps_of_files
from spkver.errors import InputError
from spkver.frontend.encoders import load_encoder
from spkver.frontend.extraction import resampled
from spkver.frontend.padding import Padded, masked
from spkver.serialization import digest, storable
from spkver.settings.presets import imported


class NetworkSource(NamedTuple):
    """As the `frontend` or `embedding` settings of the same names."""

    module: str | None
    options: dict | None
    pretrained: str | None
    layer: int | None


class External(nn.Module):
    """Feeds a module at its own `sample_rate`, if it has one, and checks what it returns.

    An embedding [batch, dim] counts as one frame. The module never meets a silent row.
    """

    def __init__(
        self, name: str, module: nn.Module, sample_rate: int, pause_ms: float | None
    ) -> None:
        super().__init__()
        self.pause_ms = pause_ms
        self.name, self.module, self.sample_rate = name, module.float().eval(), sample_rate

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        rate: Any = getattr(self.module, "sample_rate", self.sample_rate)
        spoken, rows = lengths > 0, len(lengths)
        if spoken.any():
            waveforms, lengths = masked(waveforms, lengths)[spoken], lengths[spoken]
        else:  # only to learn the size of a frame
            lengths = lengths.new_tensor([self.sample_rate])
            waveforms = torch.arange(self.sample_rate, device=waveforms.device).sin()[None]
        waveforms, lengths = resampled(waveforms, lengths, self.sample_rate, rate)
        output = self.module(masked(waveforms, lengths), lengths)
        features, lengths = self._checked(output, len(lengths))
        return (
            features.new_zeros(rows, *features.shape[1:]).index_put((spoken,), features),
            lengths.new_zeros(rows).index_put((spoken,), lengths),
        )

    def _checked(self, output: Any, rows: int) -> Padded:
        if isinstance(output, Tensor) and output.ndim == 2:
            output = output[:, None], output.new_ones(len(output))
        if not _is_padded(output, rows):
            raise InputError(
                f"{self.name}: must return features [batch, frames, dim] and their lengths [batch]"
                " in frames, or embeddings [batch, dim]"
            )
        lengths = output[1].to(output[0].device, torch.long)
        features = masked(output[0].float(), lengths)
        if not features.isfinite().all():
            raise InputError(f"{self.name}: returned features that are not finite numbers")
        return features, lengths


@storable
class Imported(External):
    """Any `nn.Module` class, by its import path. Its weights are stored, and its code is not."""

    def __init__(
        self,
        name: str,
        options: dict,
        sample_rate: int,
        pause_ms: float | None = None,
        weights: dict | None = None,
    ) -> None:
        kind = _module_class(name)
        try:
            signature(kind).bind(**options)
        except TypeError as error:
            raise InputError(f"the options of {name}: {error}") from None
        with repeatable():
            super().__init__(name, kind(**options), sample_rate, pause_ms)
        self.options, self.files = options, stamps_of_files(options)
        if weights is not None:
            try:
                self.module.load_state_dict(weights)
            except RuntimeError:
                raise InputError(f"{name} has changed: the stored weights no longer fit") from None

    @property
    def weights(self) -> dict[str, Tensor]:
        return dict(self.module.state_dict())

    @property
    def fingerprint(self) -> object:
        module = type(self.module), self.options, self.files, _loose_weights(self.module)
        return module, self.weights, self.sample_rate, self.pause_ms


@storable
class Pretrained(External):
    """An encoder up to a `layer`, or with none an x-vector model. Stored by name and checksum."""

    def __init__(
        self,
        name: str,
        layer: int | None,
        sample_rate: int,
        pause_ms: float | None = None,
        checksum: str | None = None,
    ) -> None:
        name = str(Path(name).absolute()) if Path(name).is_dir() else name
        with repeatable():
            encoder = load_encoder(name, layer)
        super().__init__(name, encoder, sample_rate, pause_ms)
        self.layer, self.checksum = layer, digest(dict(encoder.state_dict()))
        if checksum not in (None, self.checksum):
            raise InputError(f"{name}: its weights have changed since the model was trained")

    @property
    def fingerprint(self) -> object:
        encoder = type(self.module), self.module.description, self.checksum, self.layer
        return encoder, self.sample_rate, self.pause_ms


@contextmanager
def repeatable(seed: int = 0) -> Iterator[None]:
    """Build modules on the CPU, with the same random weights every time."""
    with torch.random.fork_rng([]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        yield


def _is_padded(output: Any, rows: int) -> bool:
    match output:
        case (Tensor(shape=[batch, frames, dim]), Tensor(shape=[count]) as lengths):
            inside = (lengths >= 0) & (lengths <= frames)
            return batch == count == rows and frames * dim > 0 and bool(inside.all())
    return False


def _module_class(name: str) -> type:
    kind = imported(name)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"{name} is not a subclass of torch.nn.Module")
    return kind


def _loose_weights(module: nn.Module) -> list[Tensor]:
    """The tensors that a `state_dict` may leave out: plain attributes, and buffers."""
    attributes = [attribute for part in module.modules() for attribute in vars(part).values()]
    return [
        attribute for attribute in (*attributes, *module.buffers()) if isinstance(attribute, Tensor)
    ]
