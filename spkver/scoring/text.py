"""Was the prompt said? Its best path is set against the best of any words like its own."""

from functools import cache
from math import nan

import torch
from torch import Tensor

from spkver import kernels
from spkver.kernels import Trellis
from spkver.language.grammars import loop, prompt_grammar
from spkver.language.lexicon import Prompt
from spkver.language.networks import Network
from spkver.language.units import Units
from spkver.models.hmm import Hmm
from spkver.recognition.emissions import build_trellis
from spkver.recognition.phrases import Phrases
from spkver.scoring.trials import Trials


def text_shortfalls(
    models: Hmm, units: Units, phrases: Phrases, trials: Trials, penalty: float
) -> Tensor:
    """How far each trial's prompt falls behind, in nats [trials]: 0 if nothing fits better.

    The claimed speaker's model searches both, and each word costs `penalty`. NaN stands for a
    phrase that is silent or too short for its prompt.
    """
    free = cache(lambda words: units.build(loop(words).weighted(0, penalty)))

    def asked(prompt: Prompt) -> Network:
        return units.build(prompt_grammar(prompt, units.lexicon).weighted(0, penalty))

    log_best = torch.full((2, len(trials.phrases)), nan, dtype=torch.float64, device=phrases.device)
    for row, network_of in zip(log_best, (asked, lambda own: free(units.rivals(own))), strict=True):
        for batch in phrases.batches(network_of):
            cost = (24 + batch.frames.longest) * batch.graphs.pdfs.shape[1]
            for chosen, rows in trials.on(batch.phrase, cost):
                trellis, _ = build_trellis(models, batch.rows(rows), trials.speakers[chosen])
                row[chosen] = kernels.forward(trellis, best=True)
    return (log_best[1] - log_best[0]).clamp(min=0).nan_to_num(nan, posinf=nan)


def free_state_gain(model: Hmm, units: Units, phrase: Phrases) -> float:
    """By how many nats a frame the best state of all beats the prompt's, in one phrase's words."""
    (batch,) = phrase.batches(units.network)
    table = model(batch.frames.features)
    trellis = Trellis.padded(batch.graphs, table, batch.frames.lengths, model.log_stay[0])
    pdfs = batch.graphs.pdfs[0, kernels.viterbi(trellis).path[0]]
    gains = table[0].amax(1) - table[0].gather(1, pdfs[:, None])[:, 0]
    return float(gains[~torch.isin(pdfs, pdfs.new_tensor(units.silent))].mean())
