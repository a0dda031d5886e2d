"""Dynamic time warping, as the best path through a chain with a state for each template frame."""

import torch
from torch import Tensor

from spkver import kernels
from spkver.batching import budget
from spkver.kernels import Band, Trellis
from spkver.language.networks import EDGE, Network, compile_graphs
from spkver.recognition.phrases import Frames


def warping_distances(tests: Frames, templates: Frames) -> Tensor:
    """For each pair of rows, the least sum over test frames of the distance to a template frame.

    The template is followed from its first frame to its last, by steps of 0, 1 or 2. One that is
    too long for that is thinned evenly first.
    """
    sizes = templates.lengths.minimum(2 * tests.lengths - 1)
    shapes = torch.stack([tests.lengths, sizes]).add(7).div(8, rounding_mode="floor") * 8
    keys, order = (shapes[0] * 2**20 + shapes[1]).sort()
    distances = tests.features.new_empty(len(order), dtype=torch.float64)
    keys, counts = keys.unique_consecutive(return_counts=True)
    for key, alike in zip(keys.tolist(), order.split(counts.tolist()), strict=True):
        frames, states = divmod(key, 2**20)
        for rows in alike.split(max(1, budget(order.device) // 16 // (frames * states))):
            pair = (
                tests.rows(rows)._replace(longest=frames),
                templates.rows(rows)._replace(longest=states),
            )
            distances[rows] = -kernels.forward(_trellis(*pair, sizes[rows]), best=True)
    return distances


def _trellis(tests: Frames, templates: Frames, sizes: Tensor) -> Trellis:
    device, count = sizes.device, templates.longest
    states, lengths, last = (
        torch.arange(count, device=device),
        tests.lengths[:, None],
        sizes[:, None] - 1,
    )
    thinned = states.minimum(last) * (templates.lengths[:, None] - 1) // last.clamp(min=1)
    frames = templates.features[templates.starts[:, None] + thinned]
    emissions = torch.cdist(frames, tests.padded(), compute_mode="use_mm_for_euclid_dist").neg_()

    # The band holds the cells that can be reached, and from which the end can be.
    band = Band(
        (states + 1) // 2 * (states <= last),
        (lengths - (last - states + 1) // 2) * (states <= last),
    )
    links = [(s, s + step, 0.0) for s in range(count) for step in (1, 2) if s + step < count]
    links += [(EDGE, 0, 0.0), *((s, EDGE, 0.0) for s in range(count))]
    graphs = compile_graphs([Network([(s,) for s in range(count)], links)]).to(device)
    rows = torch.arange(len(sizes), device=device)
    free = emissions.new_zeros(len(rows), count)
    offsets = (rows[:, None] * count + states) * tests.longest
    return Trellis(
        graphs,
        rows * 0,
        tests.lengths,
        tests.longest,
        free,
        free,
        band,
        offsets,
        emissions.flatten(),
    )
