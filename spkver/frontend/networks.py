"""Networks from outside the project, as front-ends that can be stored and cached."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from spkver.cache import stamp
from spkver.errors import InputError
from spkver.frontend.encoders import load_encoder
from spkver.frontend.extraction import resampled
from spkver.frontend.padding import Padded, masked
from spkver.storage import digest, storable


class Network(nn.Module):
    """Feeds a module at its own `sample_rate`, if it has one, and checks what it returns.

    An embedding [batch, dim] counts as one frame. The module never meets a silent row.
    """

    source: str  # what its output depends on beyond what is stored

    def __init__(
        self, name: str, module: nn.Module, sample_rate: int, pause_ms: float | None
    ) -> None:
        super().__init__()
        self.pause_ms = pause_ms
        self.name, self.module, self.sample_rate = name, module.float().eval(), sample_rate

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        rate: Any = getattr(self.module, "sample_rate", self.sample_rate)
        heard, rows = lengths > 0, len(lengths)
        if heard.any():
            waveforms, lengths = masked(waveforms, lengths)[heard], lengths[heard]
        else:  # only to learn the size of a frame
            lengths = lengths.new_tensor([self.sample_rate])
            waveforms = torch.arange(self.sample_rate, device=waveforms.device).sin()[None]
        waveforms, lengths = resampled(waveforms, lengths, self.sample_rate, rate)
        output = self.module(masked(waveforms, lengths), lengths)
        features, lengths = self._checked(output, len(lengths))
        return (
            features.new_zeros(rows, *features.shape[1:]).index_put((heard,), features),
            lengths.new_zeros(rows).index_put((heard,), lengths),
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
class Imported(Network):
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
        texts = (own for own in options.values() if isinstance(own, str))
        files = [stamp(own) for own in texts if Path(own).is_file()]
        self.options, self.source = options, digest(_code(kind), files, _loose_weights(self.module))
        if weights is not None:
            try:
                self.module.load_state_dict(weights)
            except RuntimeError:
                raise InputError(f"{name} has changed: the stored weights no longer fit") from None

    @property
    def weights(self) -> dict[str, Tensor]:
        return dict(self.module.state_dict())


@storable
class Pretrained(Network):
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
        self.source = encoder.description
        if checksum not in (None, self.checksum):
            raise InputError(f"{name}: its weights have changed since the model was trained")


def version(frontend: nn.Module) -> str:
    """What changes whenever a front-end's settings, weights or outside code do."""
    return digest(frontend, [own.source for own in frontend.modules() if isinstance(own, Network)])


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
    try:
        kind = resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot import {name}: {error}") from None
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"{name} is not a subclass of torch.nn.Module")
    return kind


def _loose_weights(module: nn.Module) -> list[Tensor]:
    """The tensors that a `state_dict` may leave out: plain attributes, and buffers."""
    attributes = [own for part in module.modules() for own in vars(part).values()]
    return [own for own in (*attributes, *module.buffers()) if isinstance(own, Tensor)]


@cache  # the code that runs is the code as it was imported
def _code(kind: type) -> str:
    """A hash of the Python files beside the class's own, and of its whole package."""
    file = getattr(sys.modules[kind.__module__], "__file__", None)
    if not file:
        raise InputError(f"{kind.__name__} must be defined in a file, to tell when it changes")
    folders = getattr(sys.modules[kind.__module__.partition(".")[0]], "__path__", ())
    paths = {*Path(file).parent.glob("*.py"), *(p for f in folders for p in Path(f).rglob("*.py"))}
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()
