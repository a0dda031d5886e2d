"""Settings of how waveforms become features or embeddings."""

from dataclasses import dataclass

from spkver.settings.changes import one_of, within


@dataclass(frozen=True)
class FrontendSettings:
    sample_rate: int | None = None  # by default, the lowest among background and enrolment audio
    window_ms: float = 25.0
    shift_ms: float = 10.0
    remove_dc: bool = True
    preemphasis: float = 0.97
    filters: int | None = None  # by default, as many as the band holds at a fixed mel spacing
    low_hz: float = 20.0
    high_hz: float | None = None  # by default, half the sample rate
    power: bool = True  # filter the power spectrum, or else its magnitude
    cepstra: int = 19  # not counting the energy term
    energy: str = "c0"
    lifter: int = 22
    cmn: bool = True  # subtract each phrase's mean
    rasta: bool = False
    deltas: int = 1
    vad_db: float | None = None  # drop frames this far below a phrase's loudest

    def __post_init__(self) -> None:
        within("frontend.sample_rate", self.sample_rate, 2000, 384000)
        within("frontend.window_ms", self.window_ms, 1, 1000)
        within("frontend.shift_ms", self.shift_ms, 1, 1000)
        within("frontend.preemphasis", self.preemphasis, 0, 1)
        within("frontend.cepstra", self.cepstra, 1, 255)
        within("frontend.filters", self.filters, self.cepstra + 1, 256)
        within("frontend.low_hz", self.low_hz, 0)
        one_of("frontend.energy", self.energy, ("c0", "log", "none"))
        within("frontend.lifter", self.lifter, 0)
        within("frontend.deltas", self.deltas, 0, 3)
        within("frontend.vad_db", self.vad_db, 1)


@dataclass(frozen=True)
class EmbeddingSettings:
    backend: str = "cosine"

    def __post_init__(self) -> None:
        one_of("embedding.backend", self.backend, ("cosine", "plda"))
