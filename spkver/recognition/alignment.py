"""Best paths, and the states, units and words along them."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor

from spkver import kernels
from spkver.batching import starts_of
from spkver.kernels import Band
from spkver.language.networks import Network
from spkver.language.units import Units
from spkver.models.hmm_set import HmmSet, TransformedHmmSet
from spkver.recognition.emissions import build_trellis, sketch_trellis
from spkver.recognition.phrases import Batch, Phrases
from spkver.serialization import storable

SKETCH_MARGIN = 60.0  # nats
_ROUNDING = 0.1


@storable
class Segments(NamedTuple):
    """Paths as visits to states, [batch, segments]. Padding, and a row with no path, last 0."""

    states: Tensor
    pdfs: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, path: Tensor, batch: Batch) -> "Segments":
        path = torch.nn.functional.pad(path, (1, 1), value=-1)
        before, path = path[:, :-1], path[:, 1:]
        index = (((path != before) & (path >= 0)).cumsum(1) - 1).clamp(min=0)
        blank = path.new_zeros(len(path), int(index.max()) + 1)
        states = blank.scatter_reduce(1, index, path, "amax")
        pdfs = batch.graphs.pdfs[batch.graph].gather(1, states)
        return cls(states, pdfs, blank.scatter_add(1, index, (path >= 0).long()))

    @property
    def starts(self) -> Tensor:
        return starts_of(self.lengths)

    def rows(self, index: Tensor) -> "Segments":
        return Segments(*(table[index] for table in self))

    def opens_unit(self, units: Units) -> Tensor:
        """Whether each segment is the first of a phone, or of whatever else the units are."""
        name, place = torch.from_numpy(units.numbered_labels).to(self.pdfs)[self.pdfs].unbind(2)
        opens = (name != name.roll(1, 1)) | (place <= place.roll(1, 1))
        opens[:, 0] = True
        return opens


@storable
class Aligned(NamedTuple):
    """A batch of phrases, aligned by the background model."""

    phrase: Tensor  # [batch]
    segments: Segments
    log_best: Tensor  # [batch]
    band: Band | None


class Span(NamedTuple):
    label: str  # empty for a pause
    start: int  # frames
    stop: int
    parts: list["Span"]  # a word's units


def align(model: HmmSet, units: Units, phrases: Phrases, beam: float = 0.0) -> list[Aligned]:
    """Each phrase on its prompt, and the band of paths within `beam` of the best, if finite."""
    aligned, banded = [], 0 < beam < inf
    for batch in sketched_batches(model, units, phrases, beam):
        log_best, path, band = kernels.viterbi(
            build_trellis(model, batch)[0], beam if banded else 0
        )
        kept = band if banded or batch.prealigned else None
        aligned.append(Aligned(batch.phrase, Segments.of(path, batch), log_best, kept))
    return aligned


def frame_pdfs(model: HmmSet, units: Units, phrases: Phrases) -> list[Tensor]:
    """For each phrase, the pdf [frames] of each frame on the best path; -1 if there is none."""
    lengths = phrases.features.lengths.tolist()
    found = torch.full((sum(lengths),), -1, device=phrases.device).split(lengths)
    for members, (_, pdfs, durations), log_best, _ in align(model, units, phrases):
        for row in log_best.isfinite().nonzero()[:, 0].tolist():
            found[members[row]].copy_(pdfs[row].repeat_interleave(durations[row]))
    return list(found)


def sketched(model: HmmSet, batch: Batch, beam: float) -> Batch:
    """The batch cut down cheaply, to a band meant to hold the paths within `beam` of the best."""
    if batch.prealigned:
        return batch
    batch, states = batch._replace(band=None), batch.graphs.pdfs.shape[1]
    if beam == inf or states == 1 or model.log_stay.shape[1] > 8 * states:  # or not cheaply
        return batch
    if isinstance(model, TransformedHmmSet):  # its Gaussians do not lie where the frames do
        return batch
    margin = SKETCH_MARGIN * (model.means.shape[2] > 1)
    return batch._replace(
        band=kernels.viterbi(sketch_trellis(model, batch), beam + margin + _ROUNDING).band
    )


def sketched_batches(model: HmmSet, units: Units, phrases: Phrases, beam: float) -> Iterator[Batch]:
    """Each phrase on its prompt."""
    return (sketched(model, batch, beam) for batch in phrases.batches(units.network))


def narrowed(model: HmmSet, batch: Batch, beam: float, sketch: Band | None = None) -> Batch:
    """The batch cut down to the paths within `beam` of the model's best, inside any `sketch`."""
    batch = batch._replace(band=sketch) if sketch else sketched(model, batch, beam)
    exact = batch.prealigned or (batch.band and not sketch and model.means.shape[2] == 1)
    if exact or beam == inf or batch.graphs.pdfs.shape[1] == 1:
        return batch
    return batch._replace(band=kernels.viterbi(build_trellis(model, batch)[0], beam).band)


def word_spans(
    segments: Segments, networks: Sequence[Network], units: Units
) -> Iterator[list[Span]]:
    """For each row, its words and pauses in order."""
    columns = (column.tolist() for column in (*segments, segments.opens_unit(units)))
    for network, *row in zip(networks, *columns, strict=True):
        words: list[Span] = []
        time = 0
        for state, pdf, length, opens_unit in zip(*row, strict=True):
            if not length:
                continue
            start, time = time, time + length
            if opens_word := state in network.word_starts:
                words.append(Span(network.word_starts[state], start, time, []))
            parts = words[-1].parts
            if opens_word or opens_unit:
                parts.append(Span(units.labels[pdf][0], start, time, []))
            else:
                parts[-1] = Span(parts[-1].label, parts[-1].start, time, [])
        yield [Span(word.label, word.start, word.parts[-1].stop, word.parts) for word in words]
