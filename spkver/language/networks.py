"""Networks of pronunciations, and their compilation to state graphs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from math import log

import numpy as np
import torch

from spkver.kernels import Graphs
from spkver.language.grammars import Grammar

EDGE = -1
"""In a link, the start or the end of the phrase."""

_LOG_HALF = log(0.5)
_LOG_SKIP = log(0.2)


@dataclass(frozen=True, eq=False)
class Network:
    """Left-to-right chains of states, and weighted links from one's end to another's start."""

    chains: list[tuple[int, ...]]  # pdfs
    links: list[tuple[int, int, float]]  # from, to, log weight
    words: Sequence[str] = ()  # what each chain says; nothing for a pause
    skips: bool = False  # whether a state inside a chain may be stepped over

    @cached_property
    def states(self) -> int:
        return sum(map(len, self.chains))

    @cached_property
    def word_starts(self) -> dict[int, str]:
        """What each chain says, by its first state."""
        return dict(zip(accumulate(map(len, self.chains), initial=0), self.words, strict=False))

    @cached_property
    @torch.inference_mode(False)  # it may outlive such a block, and meet gradients
    def graph(self) -> Graphs:
        """This one alone, compiled."""
        return compile_graphs([self])


def grammar_network(
    grammar: Grammar, spell: Callable[[str], list[tuple[int, ...]]], pause: tuple[int, ...]
) -> Network:
    """A chain for each way to `spell` each arc's word, and an optional `pause` at each node."""
    chains: list[tuple[int, ...]] = []
    words: list[str] = []
    pauses: dict[int, int] = {}
    arriving: dict[int, list[int]] = defaultdict(list, {0: [EDGE]})
    leaving: dict[int, list[tuple[int, float]]] = defaultdict(list)

    def add_pause(node: int) -> None:  # in spoken order, which keeps a prompt's band narrow
        if node not in pauses and node not in grammar.fluent:
            pauses[node] = len(chains)
            chains.append(pause)
            words.append("")

    for source, target, word, weight in grammar.arcs:
        add_pause(source)
        spellings = spell(word)
        for pdfs in spellings:
            leaving[source].append((len(chains), weight - log(len(spellings))))
            arriving[target].append(len(chains))
            chains.append(pdfs)
            words.append(word)
    for node in grammar.finals:
        add_pause(node)
        leaving[node].append((EDGE, 0.0))

    links = []
    for node, starts in leaving.items():
        if node in pauses:
            links += [(pauses[node], start, weight) for start, weight in starts]
            starts = [(start, weight + _LOG_HALF) for start, weight in [*starts, (pauses[node], 0)]]
        links += [(end, start, weight) for end in arriving[node] for start, weight in starts]
    return Network(chains, [link for link in links if link[:2] != (EDGE, EDGE)], words)


def compile_graphs(networks: Sequence[Network]) -> Graphs:
    """One padded batch of graphs, on the CPU."""
    sizes = np.array([network.states for network in networks])
    real = np.arange(sizes.max()) < sizes[:, None]
    chains = [pdfs for network in networks for pdfs in network.chains]
    pdfs = np.full(real.shape, -1)
    pdfs[real] = np.fromiter(chain.from_iterable(chains), int)

    # From here on a state is its place in the flattened [graphs, states] table.
    places = np.flatnonzero(real)
    lengths = np.fromiter(map(len, chains), int)
    first, last = places[lengths.cumsum() - lengths], places[lengths.cumsum() - 1]
    first_chain = np.cumsum([0, *(len(network.chains) for network in networks[:-1])])
    base = np.repeat(first_chain, [len(network.links) for network in networks])
    links = np.array([link for network in networks for link in network.links])
    source, target, weight = links[:, 0].astype(int), links[:, 1].astype(int), links[:, 2]
    leaving, entering = last[base + source], first[base + target]

    log_initial, log_final = np.full((2, *real.shape), -np.inf, np.float32)
    log_initial.flat[entering[source == EDGE]] = weight[source == EDGE]
    log_final.flat[leaving[target == EDGE]] = weight[target == EDGE]

    between, within = (source != EDGE) & (target != EDGE), np.delete(places, lengths.cumsum() - 1)
    sources, targets = np.r_[within, leaving[between]], np.r_[within + 1, entering[between]]
    weights = np.r_[np.zeros(len(within)), weight[between]]
    if networks[0].skips:
        skipping = np.intersect1d(within, within - 1)
        sources, targets = np.r_[sources, skipping], np.r_[targets, skipping + 2]
        weights = np.r_[weights, np.full(len(skipping), _LOG_SKIP)]
    incoming = _arc_table(targets, sources, weights, real.shape)
    outgoing = _arc_table(sources, targets, weights, real.shape)
    return Graphs(*map(torch.from_numpy, (pdfs, log_initial, log_final, *incoming, *outgoing)))


def _arc_table(
    near: np.ndarray, far: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Group arcs by their near end: far ends and log weights, [graphs, states, arcs]."""
    order = np.argsort(near, kind="stable")
    near = near[order]
    rank = np.arange(len(near)) - np.searchsorted(near, near)
    ends = np.zeros((*shape, rank.max(initial=0) + 1), np.int64)
    log_weights = np.full(ends.shape, -np.inf, np.float32)
    at = near * ends.shape[2] + rank
    ends.flat[at], log_weights.flat[at] = far[order] % shape[1], weights[order]
    return ends, log_weights
