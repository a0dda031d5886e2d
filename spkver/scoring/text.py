"""Was the prompt said? Its best path is set against the best of any words like its own."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import nan
from typing import NamedTuple

import torch
from torch import Tensor

from spkver import kernels
from spkver.language.grammars import loop, prompt_grammar
from spkver.language.lexicon import Prompt
from spkver.language.networks import Network
from spkver.models.background import Background
from spkver.models.hmm_set import HmmSet
from spkver.models.noises import with_noises
from spkver.recognition.alignment import Segments, Span, word_spans
from spkver.recognition.emissions import whole_trellises
from spkver.recognition.phrases import Batch, Phrases, graphs_of
from spkver.scoring.trials import Trials

_HESITATION = "<um>"
_MOST_RIVALS = 200  # words; beyond that, the rivals are any phones
_PHONE_FORMS = 2  # of each rival phone
_HESITATION_NATS = 105.0  # for less, one would stand in for a digit too many


class Verdict(NamedTuple):
    shortfall: float  # nats by which other words fit better than the prompt
    state_gain: float  # nats a frame by which any states do, during the prompt's words
    words: list[Span]  # where those lie; none if the phrase is too short for them


class TextCheck:
    """Each word costs `penalty` nats, which keeps noises from being taken for words."""

    def __init__(self, background: Background, penalty: float) -> None:
        self.background, self.units, self.penalty = background, background.units, penalty
        self.asked: Callable[[Prompt], Network] = lru_cache(4)(self._asked)
        self._free: Callable[[Prompt], Network] = lru_cache(4)(self._rivals_loop)
        self._word_loop = lru_cache(4)(self._loop_of)

    def tolerant(self, models: HmmSet) -> HmmSet:
        """Speakers' models as the check takes them: with pauses that may hold any noise."""
        return with_noises(models, self.background.model, self.units.silent)

    def shortfalls(self, models: HmmSet, phrases: Phrases, trials: Trials) -> Tensor:
        """How far each trial's prompt falls behind, in nats [trials]: 0 if nothing fits better.

        The claimed speaker's model searches both. NaN stands for a phrase that is silent or too
        short for its prompt.
        """
        shortfalls = torch.full_like(trials.phrases, nan, dtype=torch.float64)
        for asked, free in self._batches(phrases):
            states = asked.graphs.pdfs.shape[1] + free.graphs.pdfs.shape[1]
            for chosen, rows in trials.on(asked.phrase, (24 + asked.frames.longest) * states):
                batches = asked.rows(rows), free.rows(rows)
                trellises, _ = whole_trellises(models, batches, trials.speakers[chosen])
                shortfalls[chosen] = _gap(*(kernels.forward(t, best=True) for t in trellises))
        return shortfalls

    def verdict(self, model: HmmSet, phrase: Phrases) -> Verdict:
        """Of one phrase, under a model of one speaker."""
        (batches,) = self._batches(phrase)
        (asked, free), _ = whole_trellises(model, batches, batches[0].graph)
        log_best, paths, _ = kernels.viterbi(asked)
        if not log_best.isfinite():
            return Verdict(nan, nan, [])
        network, (path,) = self.asked(phrase.prompts[0]), paths
        (spans,) = word_spans(Segments.of(paths, batches[0]), [network], self.units)
        along = asked.emissions[
            asked.offsets[0, path] + torch.arange(len(path), device=path.device)
        ]
        gains = asked.emissions.view(-1, len(path)).amax(0) - along
        in_words = ~torch.isin(asked.graphs.pdfs[0, path], path.new_tensor(self.units.silent))
        words = [span for span in spans if span.label not in ("", _HESITATION)]
        shortfall = _gap(log_best, kernels.forward(free, best=True))
        return Verdict(float(shortfall), float(gains[in_words].mean()), words)

    def _batches(self, phrases: Phrases) -> Iterator[tuple[Batch, Batch]]:
        """The same rows on their prompts, and on their free loops."""
        asked, free = (
            {prompt: network_of(prompt) for prompt in dict.fromkeys(phrases.prompts)}
            for network_of in (self.asked, self._free)
        )
        for members in phrases.groups(asked[p].states + free[p].states for p in phrases.prompts):
            prompts = [phrases.prompts[member] for member in members]
            batch = phrases.batch(members, [asked[prompt] for prompt in prompts])
            graphs, graph = graphs_of([free[prompt] for prompt in prompts], phrases.device)
            yield batch, batch._replace(graphs=graphs, graph=graph)

    def _asked(self, prompt: Prompt) -> Network:
        """The prompt, with or without a hesitation before it, and one after."""
        grammar = prompt_grammar(prompt, self.units.lexicon).weighted(0, self.penalty)
        if self.units.hesitations:
            (_, second, word, weight), end = grammar.arcs[0], len(prompt)
            before = [(0, -1, _HESITATION, -_HESITATION_NATS), (-1, second, word, weight)]
            after = (end, end + 1, _HESITATION, -_HESITATION_NATS)
            grammar = grammar._replace(arcs=[*before, *grammar.arcs, after], finals=[end, end + 1])
        return self.units.build(grammar, self._spell)

    def _rivals_loop(self, prompt: Prompt) -> Network:
        rivals = self.units.rivals(prompt)
        return self._word_loop(rivals if len(rivals) <= _MOST_RIVALS else ())

    def _loop_of(self, words: Sequence[str]) -> Network:
        """Of these words; with none, of phones."""
        if words:
            return self.units.build(loop(words).weighted(0, self.penalty))
        pieces = self.units.pieces
        grammar = loop(pieces).weighted(0, self.penalty)
        return self.units.build(grammar, lambda phone: pieces[phone][:_PHONE_FORMS])

    def _spell(self, word: str) -> list[tuple[int, ...]]:
        return self.units.hesitations if word == _HESITATION else self.units.spell(word)


def _gap(log_asked: Tensor, log_free: Tensor) -> Tensor:
    return (log_free - log_asked).clamp(min=0).nan_to_num(nan, posinf=nan)
