"""Finding what was said, by a Viterbi beam search over a grammar."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

from spkver import kernels
from spkver.language.grammars import loop
from spkver.language.networks import Network
from spkver.language.units import Units
from spkver.language.vocabulary import named_grammar
from spkver.recognition.alignment import Segments, Span, word_spans
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Phrases
from spkver.settings.methods import DecodingSettings


class Hypothesis(NamedTuple):
    spans: list[Span]  # words and pauses; none if the phrase has no path
    log_score: float

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(span.label for span in self.spans if span.label)


def decoding_network(units: Units, settings: DecodingSettings) -> Network:
    weights = settings.language_weight, settings.insertion_penalty
    if settings.grammar == "phones":
        return units.build(loop(units.pieces).weighted(*weights), units.pieces.__getitem__)
    return units.build(named_grammar(settings.grammar, units.lexicon).weighted(*weights))


def decode(
    model: Any,
    units: Units,
    phrases: Phrases,
    network: Network,
    weights: Sequence[float] = (1.0,),
    beam: float = inf,
) -> list[list[Hypothesis]]:
    """For each observation weight, which scales the emissions alone, each phrase's best path.

    All weights search one table of emissions. A batch whose beam loses a phrase is searched whole.
    """
    found = [[Hypothesis([], -inf)] * len(phrases) for _ in weights]
    for batch in phrases.batches(lambda _: network):
        trellis, _ = build_trellis(model, batch)
        for weight, hypotheses in zip(weights, found, strict=True):
            weighted = trellis._replace(emissions=weight * trellis.emissions)
            log_best, path, _ = kernels.viterbi(weighted._replace(beam=beam * max(1, weight)))
            if beam < inf and (log_best.isinf() & (trellis.lengths > 0)).any():
                log_best, path, _ = kernels.viterbi(weighted)
            spans = word_spans(Segments.of(path, batch), [network] * len(path), units)
            results = map(Hypothesis, spans, log_best.tolist())
            for index, result in zip(batch.phrase.tolist(), results, strict=True):
                hypotheses[index] = result
    return found


def second_opinion(opinions: Sequence[Sequence[Hypothesis]]) -> list[bool]:
    """Whether all decodings of each phrase have the same words."""
    return [len({one.words for one in of_phrase}) == 1 for of_phrase in zip(*opinions, strict=True)]


def filler_confidence(words: Sequence[Hypothesis], fillers: Sequence[Hypothesis]) -> list[float]:
    """Each phrase's score per frame, less that of a free decoding in phones."""
    return [
        (best.log_score - free.log_score) / best.spans[-1].stop if best.spans else -inf
        for best, free in zip(words, fillers, strict=True)
    ]
