"""The order in which cells are worked on.

Runs are sorted by (pdf, speaker), so a mixture's parameters stay in the first-level cache while
its frames stream past, and the next speaker finds those in the second. Each thread takes an equal
share of the cells. Numba's cache does not watch `fill`: delete `__pycache__` after changing it.
"""

import numpy as np

from spkver.kernels.cpu.lanes import WIDTH
from spkver.kernels.cpu.runtime import Array, arrays, compiled, inner, threads
from spkver.kernels.operands import Gaussians, Runs

KEY, _FRAME, _LENGTH, _OFFSET = range(4)  # columns of the table; a key is speaker * pdfs + pdf


def schedule(runs: Runs, gaussians: Gaussians) -> tuple[Array, Array]:
    """A sorted table of the runs that are not empty, and the row at which each share starts."""
    columns, (_, pdfs, mixtures, dim) = arrays(*runs[:5]), gaussians.means.shape
    shares = threads(runs.cells * (mixtures + 4) * dim)
    speakers = int(columns[0].max(initial=0)) + 1
    table, bounds = np.empty((len(runs.lengths), 4), np.int64), np.zeros(shares + 1, np.int64)
    _counting_sort(columns, pdfs, speakers, np.zeros(pdfs * speakers + 1, np.int64), table, bounds)
    return table, bounds


@compiled
def _counting_sort(
    runs: Array, pdf_count: int, speaker_count: int, places: Array, table: Array, bounds: Array
) -> None:
    speakers, pdfs, frames, lengths, offsets = runs
    cells, done, shares = 0, 0, len(bounds) - 1
    for run in range(len(lengths)):
        places[pdfs[run] * speaker_count + speakers[run] + 1] += lengths[run] > 0
    for place in range(1, len(places)):
        places[place] += places[place - 1]
    for run in range(len(lengths)):
        if lengths[run] > 0:
            place = pdfs[run] * speaker_count + speakers[run]
            row = places[place]
            table[row, KEY] = speakers[run] * pdf_count + pdfs[run]
            table[row, _FRAME], table[row, _OFFSET] = frames[run], offsets[run]
            table[row, _LENGTH] = lengths[run]
            places[place] += 1
            cells += lengths[run]
    for share in range(shares):
        row = bounds[share]
        while done * shares < cells * (share + 1):
            done += table[row, _LENGTH]
            row += 1
        bounds[share + 1] = row


@inner
def fill(
    table: Array, row: int, done: int, stop: int, weights: Array, frames: Array, cells: Array
) -> tuple[int, int, int]:
    """Take a tile of one mixture's cells, from `done` cells into run `row`.

    If there are `weights`, cells of weight zero are passed over. Returns where to go on, and the
    number taken.
    """
    key, count = table[row, KEY], 0
    while row < stop and table[row, KEY] == key and count < WIDTH:
        frame, cell = table[row, _FRAME] + done, table[row, _OFFSET] + done
        step = min(table[row, _LENGTH] - done, WIDTH - count)
        for i in range(step):
            frames[count], cells[count] = frame + i, cell + i
            count += len(weights) == 0 or weights[cell + i] != 0
        done += step
        if done == table[row, _LENGTH]:
            row, done = row + 1, 0
    return row, done, count
