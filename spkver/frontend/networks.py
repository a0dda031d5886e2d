"""Networks from outside the project, as front-ends that can be stored and cached."""

import atexit
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from os.path import isdir, isfile
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from xxhash import xxh3_128_hexdigest

from spkver.cache import stamps_of_files
from spkver.errors import InputError
from spkver.files import write_bytes
from spkver.frontend.encoders import Encoder, described_encoder, load_encoder
from spkver.frontend.extraction import resampled
from spkver.frontend.padding import Padded, masked, padded, unpadded
from spkver.serialization import digest, storable
from spkver.settings.presets import imported

_MOST_BYTES = 2**32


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

    @property
    def weights(self) -> dict[str, Tensor]:
        return dict(self.module.state_dict())

    def unfrozen(self, layers: int) -> Self:
        """Ready to be trained. An encoder trains only so many of its highest `layers`."""
        return self.train()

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
    """Any `nn.Module` class, by its import path. Its code is not stored.

    Its weights are, and so are the files that its options name: by option, and by their names.
    """

    def __init__(
        self,
        name: str,
        options: dict,
        sample_rate: int,
        pause_ms: float | None = None,
        weights: dict | None = None,
        files: dict[str, dict[str, bytes]] | None = None,
    ) -> None:
        kind = _module_class(name)
        try:
            signature(kind).bind(**options)
        except TypeError as error:
            raise InputError(f"the options of {name}: {error}") from None
        paths = _unpacked(files) if files else {}
        with repeatable():
            super().__init__(name, kind(**options | paths), sample_rate, pause_ms)
        self.files = _named_files(options) if files is None else files
        self.options = options | {key: Path(options[key]).name for key in self.files}
        if weights is not None:
            try:
                self.module.load_state_dict(weights)
            except RuntimeError:
                raise InputError(f"{name} has changed: the stored weights no longer fit") from None

    @property
    def fingerprint(self) -> object:
        files = [xxh3_128_hexdigest(c) for found in self.files.values() for c in found.values()]
        module = type(self.module), self.options, files, stamps_of_files(self._nested_options)
        return module, self.weights, _loose_weights(self.module), self.sample_rate, self.pause_ms

    @property
    def _nested_options(self) -> list:
        return [option for option in self.options.values() if not isinstance(option, str)]


@storable
class Pretrained(External):
    """An encoder up to a `layer`, or with none an x-vector model.

    With its `description` and `weights` it needs no other file. Format 1 has only a `checksum`.
    """

    module: Encoder

    def __init__(
        self,
        name: str,
        layer: int | None,
        sample_rate: int,
        pause_ms: float | None = None,
        checksum: str | None = None,
        description: list[str] | None = None,
        weights: dict | None = None,
    ) -> None:
        with repeatable():
            encoder = (
                described_encoder(description, layer) if description else load_encoder(name, layer)
            )
        super().__init__(Path(name).name, encoder, sample_rate, pause_ms)
        self.layer, self.description, self.checksum = layer, encoder.description, None
        if weights is not None:
            encoder.load_state_dict(weights)
        if checksum and checksum != digest(self.weights):
            raise InputError(f"{name}: its weights have changed since the model was trained")

    def unfrozen(self, layers: int) -> Self:
        """It stays in evaluation mode, in which no layer is dropped and no frame masked."""
        self.module.requires_grad_(False)
        self.module.layers[-layers:].requires_grad_()
        return self

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @property
    def fingerprint(self) -> object:
        encoder = type(self.module), self.description, self.weights, self.layer
        return encoder, self.sample_rate, self.pause_ms


class Exported(nn.Module):
    """A file of `torch.export.save`, whose program takes one waveform [1, samples] of any length.

    It may take that length [1] too, and returns [1, dim] or [1, frames, dim].
    """

    def __init__(self, path: str, sample_rate: int = 16000) -> None:
        super().__init__()
        try:
            program = torch.export.load(path)
        except Exception as error:  # of archives, JSON and pickles
            raise InputError(f"cannot load {path}: {str(error).splitlines()[0]}") from None
        self.sample_rate, self.inputs = sample_rate, len(program.graph_signature.user_inputs)
        self.program = program.module()

    def train(self, mode: bool = True) -> Self:
        """The mode was fixed when it was exported."""
        return self

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Padded:
        rows = []
        for waveform, length in zip(unpadded(waveforms, lengths), lengths, strict=True):
            try:
                output = self.program(*(waveform[None], length[None])[: self.inputs])
            except (AssertionError, RuntimeError) as error:
                cause = f"fails on {len(waveform)} samples: {str(error).splitlines()[0]}"
                raise InputError(f"the exported network {cause}") from None
            rows.append(torch.atleast_2d((output[0] if isinstance(output, tuple) else output)[0]))
        return padded(rows)


def _named_files(options: dict) -> dict[str, dict[str, bytes]]:
    """The contents of each file or folder that an option names. A folder's name must hold a `/`."""
    files = {}
    for key, option in options.items():
        if isinstance(option, str) and (isfile(option) or ("/" in option and isdir(option))):  # noqa: PTH112, PTH113 (any text)
            root = Path(option).absolute()
            found = [path for path in (root, *sorted(root.rglob("*"))) if path.is_file()]
            if sum(path.stat().st_size for path in found) > _MOST_BYTES:
                raise InputError(f"{option}: more than the 4 GB that a module's option may name")
            files[key] = {p.relative_to(root.parent).as_posix(): p.read_bytes() for p in found}
    return {key: found for key, found in files.items() if found}


def _unpacked(files: dict[str, dict[str, bytes]]) -> dict[str, str]:
    """Each option's path, in a folder that lasts as long as the process."""
    folder, paths = Path(mkdtemp(prefix="spkver-")), {}
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for place, (key, found) in enumerate(files.items()):
        for name, content in found.items():
            if not (path := (folder / str(place) / name).resolve()).is_relative_to(
                folder.resolve()
            ):
                raise ValueError(name)
            write_bytes(path, content)
            paths[key] = str(folder / str(place) / Path(name).parts[0])
    return paths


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
