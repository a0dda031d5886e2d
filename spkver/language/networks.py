"""Networks of pronunciations, and their compilation to state graphs."""

from collections.abc import Mapping, Sequence
from itertools import chain
from math import log
from typing import NamedTuple

import numpy as np
import torch

from spkver.errors import InputError, listed
from spkver.kernels import Graphs
from spkver.language.lexicon import SILENCE_PDFS, Lexicon

EDGE = -1
"""In a link, the start or the end of the phrase."""

_LOG_HALF = log(0.5)


class Network(NamedTuple):
    """Left-to-right chains of states, and weighted links from one's end to another's start."""

    chains: list[tuple[int, ...]]  # pdfs
    links: list[tuple[int, int, float]]  # from, to, log weight

    @property
    def states(self) -> int:
        return sum(map(len, self.chains))


def prompt_network(words: Sequence[str], lexicon: Lexicon) -> Network:
    """The words in order, each in any pronunciation, with optional silence around each."""
    chains: list[tuple[int, ...]] = []
    links: list[tuple[int, int, float]] = []

    def pause_after(ends: Sequence[int]) -> list[tuple[int, float]]:
        links.extend((end, len(chains), _LOG_HALF) for end in ends)
        chains.append(SILENCE_PDFS)
        return [*((end, _LOG_HALF) for end in ends), (len(chains) - 1, 0.0)]

    ends = pause_after([EDGE])
    for word in words:
        spellings = lexicon.pdfs(word)
        new, log_choices = range(len(chains), len(chains) + len(spellings)), log(len(spellings))
        chains += spellings
        links += [(end, to, weight - log_choices) for end, weight in ends for to in new]
        ends = pause_after(new)
    links += [(end, EDGE, weight) for end, weight in ends if end != EDGE]
    return Network(chains, links)


def prompt_networks(texts: Mapping[str, str], lexicon: Lexicon) -> dict[str, Network]:
    """A network for each named prompt. All unknown words are refused at once."""
    words = {text: lexicon.words(text) for text in dict.fromkeys(texts.values())}
    unknown: dict[str, str] = {}
    for name, text in texts.items():
        if not words[text]:
            raise InputError(f"the prompt of {name} has no words")
        for word in words[text]:
            if word not in lexicon:
                unknown.setdefault(word, f"'{word}' (in {name})")
    if unknown:
        raise InputError(f"not in the lexicon: {listed(unknown.values(), 100)}")
    networks = {text: prompt_network(own, lexicon) for text, own in words.items()}
    return {name: networks[text] for name, text in texts.items()}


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
