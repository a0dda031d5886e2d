"""Telling when two utterances are one recording, whatever they are called."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from math import inf

from spkver.data.source import Source

_SAMPLE_BYTES = 4096


def originals(paths: Iterable[str]) -> dict[str, str]:
    """For each path, the first that leads to the same file or to a copy of it.

    A copy has the same size, and the same bytes in its middle unless those are silence.
    """
    paths = list(dict.fromkeys(paths))
    statuses = {}
    for path in paths:
        with suppress(OSError):  # it is reported when it is read
            statuses[path] = os.stat(path)  # noqa: PTH116 (thrice as fast, over thousands of files)
    sizes = Counter(status.st_size for status in statuses.values())
    firsts: dict[tuple, str] = {}
    found = {path: path for path in paths}
    for path, status in statuses.items():
        if status.st_size and sizes[status.st_size] > 1:
            content = _middle(path, status.st_size) or (status.st_dev, status.st_ino)
            found[path] = firsts.setdefault((status.st_size, content), path)
    return found


class Recordings:
    """A set of utterances. It contains any that shares most of the shorter with one of them."""

    def __init__(self, sources: Iterable[Source], originals: dict[str, str]) -> None:
        self._originals, self._by_file = originals, defaultdict(list)
        for source in sources:
            self._by_file[originals[source.path], source.offset].append(source)

    def __contains__(self, source: Source) -> bool:
        alike = self._by_file.get((self._originals[source.path], source.offset), ())
        return any(_overlap(source, other) for other in alike)


def _middle(path: str, size: int) -> bytes:
    """Empty if it cannot be read, or only repeats itself."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        file.seek(size // 2)
        sample = file.read(_SAMPLE_BYTES)
        return b"" if sample[12:] == sample[:-12] else sample
    return b""


def _overlap(one: Source, other: Source) -> bool:
    if None not in (one.channel, other.channel) and one.channel != other.channel:
        return False
    ends = [inf if source.end is None else source.end for source in (one, other)]
    shorter = min(ends[0] - one.start, ends[1] - other.start)
    return min(ends) - max(one.start, other.start) >= shorter / 2
