"""A picture of why a decision fell as it did."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkver.data.audio import Recording
from spkver.evaluation.plots import rendered
from spkver.serving.recordings import Timed


def evidence_picture(
    recording: Recording, evidence: Sequence[tuple[Timed, list[float]]], title: str
) -> bytes:
    """The waveform under its words, and below it a bar for each phone."""
    figure = Figure(figsize=(10, 5), dpi=110, layout="constrained")
    wave, bars = figure.subplots(2, sharex=True)
    times = np.arange(len(recording.samples)) / recording.rate
    wave.plot(times, recording.samples, color="0.35", linewidth=0.4)
    wave.set_title(title, fontsize=10, loc="left", parse_math=False)
    wave.set(yticks=[], xlim=(0, times[-1] or 1))
    wave.margins(y=0.2)

    def label(axes: Axes, span: Timed, size: int) -> None:
        place: dict = {"transform": axes.get_xaxis_transform(), "ha": "center", "va": "top"}
        axes.text(
            (span.start + span.end) / 2, 0.98, span.label, fontsize=size, parse_math=False, **place
        )

    for word, ratios in evidence:
        wave.axvspan(word.start, word.end, facecolor="C0", edgecolor="black", alpha=0.12)
        label(wave, word, 10)
        for phone, ratio in zip(word.parts, ratios, strict=True):
            colour = "C0" if ratio > 0 else "C1"
            bars.bar(
                phone.start,
                ratio,
                phone.end - phone.start,
                align="edge",
                color=colour,
                edgecolor="white",
            )
            label(bars, phone, 6)
    bars.axhline(0, color="black", linewidth=0.6)
    bars.use_sticky_edges = False
    bars.margins(y=0.2)
    bars.set(xlabel="Seconds", ylabel="For the claim (nats a frame)")
    return rendered(figure)
