"""Mel-frequency cepstra, by HTK's conventions."""

from dataclasses import replace
from math import ceil, exp, inf, log, pi
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torchaudio.functional import create_dct, lfilter

from spkver import kernels
from spkver.errors import InputError
from spkver.frontend.padding import masked, row_means
from spkver.serialization import storable
from spkver.settings import FrontendSettings
from spkver.settings.frontend import TdnnSettings

_FULL_SCALE = 32768.0  # energies are those of 16-bit samples, and floored at 1
_MELS_PER_FILTER = 70
_BAND_PASS_ORDER = 4
_PITCH_RATE, _PITCH_LAGS = 16000, range(40, 260)  # from 400 Hz down to 62
_PITCH_BAND = (60, 1200)  # Hz
_ECHO_DELAY_MS, _ECHO_FADING_MS = 40.0, 28.0
_AFTER_ANALYSIS = ("cepstra", "moving_cepstra", "deltas", "lifter", "cmn", "level", "rasta", "root")
_LOUD_NATS = 6.0  # below a phrase's loudest frame
_LOUD_SHARE = 6  # the loudest sixth of the frames may be a beep or a bang
_SPEECH_NATS = 5.0  # below the loudest of the others

storable(FrontendSettings)
storable(TdnnSettings)


class Spectra(NamedTuple):
    energies: Tensor  # [batch, frames, filters]
    lengths: Tensor  # [batch]
    log_energies: Any  # [batch, frames, 1], of whole frames, if they are needed
    pitch: list[Tensor]  # [batch, frames, 2], if it is wanted


@storable
class Mfcc(nn.Module):
    """Padded waveforms to padded features: cepstra, then energy, each order of deltas, pitch."""

    window: Tensor
    filters: Tensor
    cosines: Tensor
    lags: Tensor

    def __init__(self, settings: FrontendSettings, sample_rate: int) -> None:
        super().__init__()
        self.settings, self.sample_rate = settings, sample_rate
        self.pause_ms = settings.pause_ms
        self.shift = round(sample_rate * settings.shift_ms / 1000)
        size = round(sample_rate * settings.window_ms / 1000)
        self.fft_size = 1 << (size - 1).bit_length()
        with torch.device("cpu"):
            filters = _mel_filters(settings, sample_rate, self.fft_size)
            window = _FULL_SCALE * torch.hamming_window(size, periodic=False)
            self.cepstra = settings.cepstra or _usual_cepstra(filters.shape[1])
            cosines = _liftered_cosines(settings, self.cepstra, filters.shape[1])
            lags = _lag_cosines(settings, sample_rate, self.fft_size)
        self.filter_count = len(cosines)
        spare = -len(cosines) % 8  # empty filters: some BLAS run twice as fast on whole vectors
        filters, cosines = pad(filters, (0, spare)), pad(cosines, (0, 0, 0, spare))
        tables = {"window": window, "filters": filters, "cosines": cosines, "lags": lags}
        for name, table in tables.items():
            self.register_buffer(name, table.float(), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, samples] at full scale 1, to [batch, frames, dim]; and each one's frames."""
        return self.features_of(self.analyse(waveforms, lengths))

    @property
    def analysis(self) -> tuple:
        """All that `analyse` depends on."""
        later = {name: getattr(FrontendSettings, name) for name in _AFTER_ANALYSIS}
        return self.sample_rate, self.filter_count, replace(self.settings, **later)

    def analyse(self, waveforms: Tensor, lengths: Tensor) -> Spectra:
        settings, size = self.settings, len(self.window)
        if waveforms.shape[1] < size:
            waveforms = pad(waveforms, (0, size - waveforms.shape[1]))
        if settings.remove_dc:
            waveforms = waveforms - row_means(waveforms[..., None], lengths)[..., 0]
        lengths = ((lengths - size) // self.shift + 1).clamp(min=0)

        framing = kernels.Framing(self.window, self.shift, settings.preemphasis, self.fft_size)
        if settings.power and not settings.pitch:
            energies = kernels.filter_energies(waveforms, lengths, framing, self.filters)
        else:
            power = kernels.power_spectra(waveforms, framing)
            energies = (power if settings.power else power.sqrt()) @ self.filters
        energies = energies.clamp_(min=1)
        if settings.dereverb:
            energies = _without_echoes(energies, settings.dereverb, settings.shift_ms)
        return Spectra(
            energies,
            lengths,
            self._log_energies(waveforms) if settings.energy == "log" or settings.vad_db else None,
            [self._pitch(power)] if settings.pitch else [],
        )

    def features_of(self, spectra: Spectra) -> tuple[Tensor, Tensor]:
        settings, (energies, lengths, log_energies, pitch) = self.settings, spectra
        weighted = settings.root or settings.level or settings.mean_of == "speech"
        speech: Any = self._speech_weights(energies, lengths) if weighted else None
        statics = self._compressed(energies, speech) @ self.cosines
        if settings.energy == "log":
            statics = torch.cat([statics, log_energies], 2)
        if settings.rasta:
            statics = _rasta(statics)
        mean_of_speech = settings.mean_of == "speech" and not settings.vad_db
        if settings.cmn and mean_of_speech:
            statics = statics - _mean(statics, speech)
        elif settings.level and not settings.cmn:
            statics = torch.cat(
                [statics[..., :-1], statics[..., -1:] - _mean(statics[..., -1:], speech)], 2
            )

        parts, moving = [statics], statics
        if kept := min(settings.moving_cepstra or 0, self.cepstra):
            moving = torch.cat([statics[..., :kept], statics[..., self.cepstra :]], 2)
        for _ in range(settings.deltas):
            parts.append(moving := _deltas(moving, lengths))
        features = torch.cat([*parts, *pitch], 2)
        if settings.vad_db:
            features, lengths = _loud(features, lengths, log_energies, settings.vad_db)
        if settings.cmn and not mean_of_speech:
            features[..., : statics.shape[2]] -= row_means(
                features[..., : statics.shape[2]], lengths
            )
        return features, lengths

    def _speech_weights(self, energies: Tensor, lengths: Tensor) -> Tensor:
        """For a mean over each row's loud frames, which pauses do not move: [batch, 1, frames]."""
        log_energies = masked(energies.sum(2).log(), lengths)
        if self.settings.mean_of == "speech":
            ranked = log_energies.sort(1, descending=True).values
            log_least = ranked.gather(1, lengths[:, None] // _LOUD_SHARE) - _SPEECH_NATS
        else:
            log_least = log_energies.amax(1, True) - _LOUD_NATS
        weights = masked((1.5 * (log_energies - log_least)).double().sigmoid(), lengths)
        return (weights / weights.sum(1, True).clamp(min=1e-9))[:, None]

    def _compressed(self, energies: Tensor, speech: Tensor) -> Tensor:
        """A root, unlike the logarithm, makes little of the valleys that noise fills.

        It does not turn gains into offsets, so they are divided out first.
        """
        root = self.settings.root
        if root is None:
            return energies.log()
        gains = _mean(energies if self.settings.cmn else energies.mean(2, True), speech)
        return (energies / gains.clamp(min=1)).log().mul(root).exp() / root

    def _pitch(self, power: Tensor) -> Tensor:
        """The log frequency and the height of the peak in the low band's autocorrelation."""
        correlations = power[..., : len(self.lags)].sqrt() @ self.lags
        height, lag = correlations[..., 1:].max(2)
        hertz = _PITCH_RATE / (_PITCH_LAGS[0] + lag)
        return torch.stack([hertz.log(), height / correlations[..., 0].clamp(min=1e-9)], 2)

    def _log_energies(self, waveforms: Tensor) -> Tensor:
        squares = (waveforms * _FULL_SCALE).square().unfold(1, len(self.window), self.shift)
        return squares.sum(2, keepdim=True).clamp(min=1).log()


def low_order_columns(settings: FrontendSettings, kept: int, dim: int) -> tuple[int, ...]:
    """Where the first `kept` cepstra and the energy lie among `dim` features, with their deltas."""
    cepstra, energies = settings.cepstra or 0, int(settings.energy != "none")
    columns, first = list[int](), 0
    for count in [cepstra] + [settings.moving_cepstra or cepstra] * settings.deltas:
        columns += [*range(first, first + min(kept, count)), *[first + count] * energies]
        first += count + energies
    if not cepstra or first + 2 * settings.pitch != dim:
        raise InputError("model.guide_cepstra needs plain MFCCs from audio, and frontend.cepstra")
    return tuple(columns)


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * (hertz / 700).log1p()


def _mel_filters(settings: FrontendSettings, sample_rate: int, fft_size: int) -> Tensor:
    """Triangles on the chosen scale, [bins, filters]. torchaudio's are always so in hertz."""
    low, high = settings.low_hz, settings.high_hz or sample_rate / 2
    if not low < high <= sample_rate / 2:
        raise InputError(f"frontend: {low:g} to {high:g} Hz is no band of {sample_rate} Hz audio")
    bottom, top = _mel(torch.tensor([low, high], dtype=torch.float64)).tolist()
    count = settings.filters or max(
        ceil((top - bottom) / _MELS_PER_FILTER), (settings.cepstra or 1) + 1
    )
    bins, bin_hz = torch.arange(fft_size // 2 + 1, dtype=torch.float64), sample_rate / fft_size
    position = (_mel(bins * bin_hz) - bottom) / (top - bottom) * (count + 1)
    if settings.spacing == "linear":
        position = (bins * bin_hz - low) / (high - low) * (count + 1)
    triangles = (1 - (position[:, None] - torch.arange(1, count + 1)).abs()).clamp(min=0)
    inside = (bins > low / bin_hz + 0.5) & (bins <= high / bin_hz - 0.5)
    return triangles * (inside * _band_pass(settings, bins * bin_hz))[:, None]


def _band_pass(settings: FrontendSettings, hertz: Tensor) -> Tensor:
    """The gains of a Butterworth filter, on the spectrum that the triangles take."""
    if not settings.band_pass:
        return torch.ones_like(hertz)
    low, high = settings.band_pass
    gains = 1 / (1 + ((hertz**2 - low * high) / (hertz * (high - low))) ** (2 * _BAND_PASS_ORDER))
    return gains if settings.power else gains.sqrt()


def _usual_cepstra(filters: int) -> int:
    """A wider band holds more detail."""
    return min(max(filters - 12, 12), 29, filters - 1)


def _liftered_cosines(settings: FrontendSettings, cepstra: int, filters: int) -> Tensor:
    """[filters, cepstra], with c0 last if it is wanted."""
    cosines = create_dct(cepstra + 1, filters, norm=None) / (2 * filters) ** 0.5
    if settings.lifter:
        orders = torch.arange(cepstra + 1)
        cosines = cosines * (1 + settings.lifter / 2 * (pi * orders / settings.lifter).sin())
    return cosines.roll(-1, 1) if settings.energy == "c0" else cosines[:, 1:]


def _lag_cosines(settings: FrontendSettings, sample_rate: int, fft_size: int) -> Tensor:
    """From low bins to the autocorrelation at lag 0 and at each pitch, without pre-emphasis."""
    hertz = torch.arange(fft_size // 2 + 1) * sample_rate / fft_size
    hertz, k = hertz[hertz < _PITCH_BAND[1], None], settings.preemphasis
    emphasis = (1 + k * k - 2 * k * (2 * pi * hertz / sample_rate).cos()).sqrt()
    cosines = (2 * pi * hertz * torch.tensor([0, *_PITCH_LAGS]) / _PITCH_RATE).cos()
    return (cosines / emphasis).where(hertz > _PITCH_BAND[0], 0)


def _without_echoes(energies: Tensor, strength: float, shift_ms: float) -> Tensor:
    """Less the late echoes that a room would add: a delayed and fading mean of earlier frames."""
    delay, fading = max(1, round(_ECHO_DELAY_MS / shift_ms)), exp(-shift_ms / _ECHO_FADING_MS)
    echoes, reach = pad(energies, (0, 0, delay, 0))[:, :-delay] * (1 - fading), 1
    while fading**reach > 0.01:  # each pass doubles the frames in the mean
        echoes = echoes.add(pad(echoes, (0, 0, reach, 0))[:, :-reach], alpha=fading**reach)
        reach *= 2
    return energies.sub(echoes, alpha=strength).maximum(0.1 * energies).clamp(min=1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over frames, by float64 `weights`, so that a row's company changes no bit of it."""
    return (weights @ values.to(weights)).to(values)


def _deltas(values: Tensor, lengths: Tensor) -> Tensor:
    """The slope over five frames, repeating each row's own first and last frame."""
    batch, frames, _ = values.shape
    times = torch.arange(-2, frames + 2, device=values.device).minimum(lengths[:, None] - 1)
    rows = times.clamp(min=0) + frames * torch.arange(batch, device=values.device)[:, None]
    x = values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
    return (x[:, 3:-1] - x[:, 1:-3]).add_(x[:, 4:] - x[:, :-4], alpha=2).mul_(0.1)


def _rasta(values: Tensor) -> Tensor:
    """RASTA's band-pass over time, as if the first frame had always sounded."""
    poles, zeros = values.new_tensor([[1, -0.98, 0, 0, 0], [0.2, 0.1, 0, -0.1, -0.2]])
    return lfilter((values - values[:, :1]).mT, poles, zeros, clamp=False).mT


def _loud(
    features: Tensor, lengths: Tensor, log_energies: Tensor, decibels: float
) -> tuple[Tensor, Tensor]:
    """Only the frames within so many decibels of each row's loudest."""
    real = torch.arange(features.shape[1], device=lengths.device)[:, None] < lengths[:, None, None]
    log_energies = log_energies.where(real, -inf)
    quiet = log_energies <= log_energies.amax(1, keepdim=True) - decibels * log(10) / 10
    return features.take_along_dim(quiet.argsort(dim=1, stable=True), 1), (~quiet).sum((1, 2))
