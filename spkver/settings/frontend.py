"""Settings of how waveforms become features or embeddings."""

from dataclasses import dataclass, replace

from spkver.errors import InputError
from spkver.settings.changes import one_of, within

PROJECTIONS = ("none", "pca", "lda", "lda_speakers", "tdnn")
_NEURAL = (
    "module",
    "options",
    "pretrained",
    "layer",
    "train",
    "train_layers",
    "projection",
    "dimensions",
    "mfccs",
    "tdnn",
)


@dataclass(frozen=True)
class TdnnSettings:
    width: int = 128
    epochs: int = 8  # on phone states
    verification_epochs: int = 8  # then end to end, through MAP enrolment
    learning_rate: float = 0.002
    speakers: int = 8  # in a step of verification
    phrases: int = 8  # of each of them: half to enrol, and half to test

    def __post_init__(self) -> None:
        within("frontend.tdnn.width", self.width, 1, 4096)
        within("frontend.tdnn.epochs", self.epochs, 1)
        within("frontend.tdnn.verification_epochs", self.verification_epochs, 0)
        within("frontend.tdnn.learning_rate", self.learning_rate, 1e-9, 1)
        within("frontend.tdnn.speakers", self.speakers, 2)
        within("frontend.tdnn.phrases", self.phrases, 2)


@dataclass(frozen=True)
class FrontendSettings:
    sample_rate: int | None = None  # by default, the lowest among background and enrolment audio
    window_ms: float = 25.0
    shift_ms: float = 10.0
    remove_dc: bool = True
    preemphasis: float = 0.97
    filters: int | None = None  # by default, as many as the band holds at a fixed mel spacing
    spacing: str = "mel"  # of the filters; linear ones keep more of the high band
    low_hz: float = 20.0
    high_hz: float | None = None  # by default, half the sample rate
    band_pass: tuple[float, ...] | None = None  # hertz: filter the speech first, as [300, 3300]
    power: bool = True  # filter the power spectrum, or else its magnitude
    root: float | None = None  # compress energies by this power, such as 0.15, and not the log
    dereverb: float = 0.0  # take so much of the fading past out of each energy, such as 0.5
    cepstra: int | None = None  # besides the energy; by default 19 at 8 kHz, and 29 from 16 kHz
    energy: str = "c0"
    lifter: int = 22
    pause_ms: float | None = 70.0  # heard on each side of speech; null hears whole pauses
    cmn: bool = True  # subtract each phrase's mean
    mean_of: str = "all"  # that is heard; or only of the loud frames: speech
    level: bool = False  # or only the energy of its loud frames, which keeps its channel
    rasta: bool = False
    deltas: int = 1
    moving_cepstra: int | None = None  # take deltas of only so many, and of the energy
    pitch: bool = False  # add log pitch and voicing, which want windows of 40 ms
    vad_db: float | None = None  # drop frames this far below a phrase's loudest

    module: str | None = None  # the import path of an nn.Module that makes the features
    options: dict | None = None  # for its constructor
    pretrained: str | None = None  # or an encoder: a Hugging Face name, or a folder
    layer: int = 2  # how many of its transformer layers run
    train: bool = False  # the module or encoder, end to end through enrolment and the HMM score
    train_layers: int = 1  # of an encoder: how many of the highest that run
    projection: str = "none"  # of the features, fitted on the background
    dimensions: int = 30  # that the projection keeps
    mfccs: str = "none"  # their job beside those features: tandem, align or score
    tdnn: TdnnSettings = TdnnSettings()

    def __post_init__(self) -> None:
        within("frontend.sample_rate", self.sample_rate, 2000, 384000)
        within("frontend.window_ms", self.window_ms, 1, 1000)
        within("frontend.shift_ms", self.shift_ms, 1, 1000)
        within("frontend.preemphasis", self.preemphasis, 0, 1)
        within("frontend.cepstra", self.cepstra, 1, 255)
        within("frontend.filters", self.filters, (self.cepstra or 1) + 1, 256)
        one_of("frontend.spacing", self.spacing, ("mel", "linear"))
        within("frontend.low_hz", self.low_hz, 0)
        band = self.band_pass
        if band is not None and not (len(band) == 2 and 0 < band[0] < band[1]):
            raise InputError("frontend.band_pass: expected [low, high] in hertz")
        one_of("frontend.energy", self.energy, ("c0", "log", "none"))
        within("frontend.lifter", self.lifter, 0)
        within("frontend.dereverb", self.dereverb, 0, 1)
        within("frontend.root", self.root, 0.01, 1)
        within("frontend.pause_ms", self.pause_ms, 0, 10_000)
        one_of("frontend.mean_of", self.mean_of, ("speech", "all"))
        within("frontend.deltas", self.deltas, 0, 3)
        within("frontend.moving_cepstra", self.moving_cepstra, 1, self.cepstra or 255)
        if self.level and self.energy == "none":
            raise InputError("frontend.level needs a frontend.energy")
        within("frontend.vad_db", self.vad_db, 1)
        _check_network("frontend", self)
        one_of("frontend.projection", self.projection, PROJECTIONS)
        one_of("frontend.mfccs", self.mfccs, ("none", "tandem", "align", "score"))
        if self.two_streams and self.projection == "none":
            raise InputError(f"frontend.mfccs={self.mfccs} needs a frontend.projection")
        if self.mfccs == "tandem" and not self.has_network and self.projection == "none":
            raise InputError("frontend.mfccs=tandem needs a module, an encoder or a projection")
        if self.projection == "lda_speakers" and self.cmn:  # every speaker's mean would be zero
            raise InputError("frontend.projection=lda_speakers needs frontend.cmn=false")
        if self.train and not self.has_network:
            raise InputError("frontend.train needs a frontend.module or frontend.pretrained")
        if self.train and self.pretrained:
            within("frontend.train_layers", self.train_layers, 1, self.layer)
        if self.vad_db and self.has_network:
            raise InputError("frontend.vad_db is for MFCCs, not for a network's features")

    @property
    def has_network(self) -> bool:
        return bool(self.module or self.pretrained)

    @property
    def labelled(self) -> bool:
        """Whether it is fitted to the alignments of an HMM."""
        return self.train or self.projection in ("lda", "tdnn")

    @property
    def two_streams(self) -> bool:
        return self.mfccs in ("align", "score")

    @property
    def plain(self) -> "FrontendSettings":
        """Of the MFCCs alone."""
        return replace(self, **{name: getattr(FrontendSettings, name) for name in _NEURAL})


@dataclass(frozen=True)
class EpisodeSettings:
    """Of `frontend.train`."""

    speakers: int = 8  # in a step
    phrases: int = 8  # of each of them: half to enrol, and half to test
    held_out: float = 0.2  # the share of background speakers whose EER picks the epoch

    def __post_init__(self) -> None:
        within("episodes.speakers", self.speakers, 2)
        within("episodes.phrases", self.phrases, 2)
        within("episodes.held_out", self.held_out, 0.01, 0.9)


@dataclass(frozen=True)
class EmbeddingSettings:
    module: str | None = None  # the import path of an nn.Module that makes the embeddings
    options: dict | None = None  # for its constructor
    pretrained: str | None = None  # or an x-vector model: a Hugging Face name, a folder or a .pt2
    layer: int | None = None  # pool this layer of a plain encoder instead
    backend: str = "cosine"
    dimensions: int = 100  # PLDA: principal components to keep, at most

    def __post_init__(self) -> None:
        _check_network("embedding", self)
        one_of("embedding.backend", self.backend, ("cosine", "wccn", "plda"))


def _check_network(group: str, settings: FrontendSettings | EmbeddingSettings) -> None:
    within(f"{group}.layer", settings.layer, 0)
    within(f"{group}.dimensions", settings.dimensions, 1)
    if settings.module and settings.pretrained:
        raise InputError(f"give {group}.module or {group}.pretrained, not both")
    if settings.options and not settings.module:
        raise InputError(f"{group}.options needs {group}.module")
