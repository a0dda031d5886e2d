"""Words and phones in time, as sclite and Praat read them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spkver.serving.recordings import Timed


class Transcript(NamedTuple):
    words: list[Timed]
    seconds: float  # of the whole recording
    agreed: bool = True  # whether every second opinion heard the same words

    @property
    def text(self) -> str:
        return " ".join(word.label for word in self.words)

    @property
    def phones(self) -> list[Timed]:
        return [part for word in self.words for part in word.parts]


def as_ctm(name: str, transcript: Transcript, phones: bool = False) -> str:
    spans = transcript.phones if phones else transcript.words
    return "".join(f"{name} 1 {a:.3f} {b - a:.3f} {label}\n" for label, a, b, _ in spans)


def as_textgrid(transcript: Transcript) -> str:
    """Praat's long text format, with a tier of words and a tier of phones."""
    extent = ["xmin = 0", f"xmax = {transcript.seconds}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    lines += ["tiers? <exists>", "size = 2", "item []:"]
    for tier, name in enumerate(("words", "phones"), 1):
        intervals = list(_filled(getattr(transcript, name), transcript.seconds))
        lines += [f"item [{tier}]:", 'class = "IntervalTier"', f'name = "{name}"', *extent]
        lines.append(f"intervals: size = {len(intervals)}")
        for index, (label, start, end) in enumerate(intervals, 1):
            quoted = label.replace('"', '""')
            lines += [
                f"intervals [{index}]:",
                f"xmin = {start}",
                f"xmax = {end}",
                f'text = "{quoted}"',
            ]
    return "\n".join(lines) + "\n"


def _filled(spans: Sequence[Timed], seconds: float) -> Iterator[tuple[str, float, float]]:
    """A tier may have no gaps."""
    time = 0.0
    for label, start, end, _ in spans:
        if start > time:
            yield "", time, start
        yield label, start, (time := min(end, seconds))
    if time < seconds:
        yield "", time, seconds
