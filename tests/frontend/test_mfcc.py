import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter, resample_poly
from torch.testing import assert_close

from spkver.data.audio import Recording, read_audio
from spkver.errors import InputError
from spkver.frontend.extraction import extract
from spkver.frontend.mfcc import Mfcc, low_order_columns
from spkver.frontend.silence import all_audible, audible, kept_samples
from spkver.settings import Settings
from spkver.settings.presets import preset

CPU = torch.device("cpu")


def mfcc(name=None, rate=8000, **changes):
    settings = Settings().updated(preset("frontend", name) if name else {})
    return Mfcc(settings.updated({"frontend": changes}).frontend, rate)


@pytest.fixture
def speech(corpus):
    return read_audio(corpus / "audio/00000.wav")


@pytest.mark.parametrize(
    ("number", "changes"),
    [
        (1, {"filters": 23, "preemphasis": 0}),
        (2, {"filters": 23, "preemphasis": 0, "energy": "log"}),
        (4, {"filters": 23, "energy": "log"}),
        (6, {"low_hz": 125, "high_hz": 7800}),
    ],
)
def test_matches_htk(shared, number, changes):
    _, samples, rate = read_audio(shared / "formats/htk/test.wav")
    expected = np.fromfile(shared / f"formats/htk/test.wav.fea_htk.{number}", ">f4", offset=12)
    found, _ = mfcc("htk", rate, **changes)(
        torch.from_numpy(samples)[None], torch.tensor([len(samples)])
    )
    np.testing.assert_allclose(found.flatten(), expected, atol=0.01)


@given(
    lengths=st.lists(st.integers(0, 3000), min_size=2, max_size=4),
    name=st.sampled_from([None, "thesis", "thesis_gmm"]),
)
def test_padding_changes_nothing(lengths, name):
    frontend, waveforms = mfcc(name), torch.randn(len(lengths), 3100) * torch.linspace(0, 0.3, 3100)
    together, sizes = frontend(waveforms, torch.tensor(lengths))
    for row, length in enumerate(lengths):
        alone, (size,) = frontend(waveforms[row, None, :length], torch.tensor([length]))
        assert size == sizes[row]
        assert_close(together[row, :size], alone[0, :size], atol=2e-3, rtol=1e-3)


def test_rasta_is_its_published_filter(speech):
    plain, filtered = (
        extract(mfcc(rasta=on, cmn=False, deltas=0), [speech], CPU)[0] for on in (False, True)
    )
    expected = lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.98], plain - plain[0], axis=0)
    np.testing.assert_allclose(filtered, expected, atol=1e-2)


def test_voice_activity_keeps_the_loud_frames():
    samples = np.random.default_rng(0).normal(size=16000) * np.repeat([1e-3, 0.1, 1e-3, 0.1], 4000)
    (features,) = extract(
        mfcc("thesis_gmm"), [Recording("a", samples.astype(np.float32), 8000)], CPU
    )
    assert features.shape == (101, 38)


def test_gain_rate_and_digital_silence_hardly_matter(speech):
    name, samples, rate = speech
    copies = [
        speech,
        Recording(name, samples / 4, rate),
        Recording(name, np.pad(samples, 4000), rate),
        Recording(name, resample_poly(samples, 441, 80, window=("kaiser", 10)), 44100),
    ]
    clean, *others = extract(mfcc(high_hz=3400, pause_ms=None), copies, CPU)
    for features in others:
        assert (features[: len(clean)] - clean).std() < 0.05 * clean.std()


def test_silence_and_hiss_have_no_frames():
    hiss = np.random.default_rng(0).normal(0, 0.1, 16000).astype(np.float32)
    found = extract(mfcc(), [Recording("a", own, 8000) for own in (hiss, 0 * hiss, hiss[:9])], CPU)
    assert [len(own) for own in found] == [0, 0, 0]


def test_narrow_audio_is_refused_by_name(speech):
    with pytest.raises(InputError, match=r"00000\.wav: 8000 Hz audio is narrower"):
        extract(mfcc(rate=16000), [speech], CPU)


@pytest.mark.parametrize("hertz", [95, 140, 230])
def test_pitch_is_found_and_level_undoes_gain(hertz):
    times = torch.arange(8000) / 16000
    voice = sum((2 * np.pi * hertz * k * times).sin() / k for k in range(1, 20)) / 10
    voice += 1e-3 * torch.randn(8000)
    frontend = mfcc(rate=16000, window_ms=40, pitch=True, level=True, cmn=False, moving_cepstra=5)
    loud, soft = frontend(torch.stack([voice, voice / 3]), torch.tensor([8000, 8000]))[0]
    assert loud.shape[1] == 30 + 6 + 2
    assert float(loud[:, -2].median().exp()) == pytest.approx(hertz, rel=0.03)
    assert_close(loud, soft, atol=0.02, rtol=0)


@pytest.mark.parametrize("hertz", [500, 1800, 3300])
def test_linear_filters_are_evenly_spaced(hertz):
    filters = mfcc(spacing="linear", filters=39, low_hz=0).filters  # one every 100 Hz
    assert filters[round(hertz / 8000 * 256)].argmax() == hertz // 100 - 1


def test_low_order_columns_are_a_smaller_front_ends_features(speech):
    common = {"filters": 30, "deltas": 2}
    large = mfcc(cepstra=20, moving_cepstra=9, pitch=True, **common)
    (found,), (expected,) = (
        extract(own, [speech], CPU) for own in (large, mfcc(cepstra=6, **common))
    )
    columns = low_order_columns(large.settings, 6, found.shape[1])
    assert_close(found[:, columns], expected, atol=1e-3, rtol=1e-4)
    with pytest.raises(InputError, match="needs plain MFCCs"):
        low_order_columns(large.settings, 6, found.shape[1] + 30)


@pytest.mark.parametrize("rate", [8000, 48000])
def test_speech_in_loud_hiss_is_not_silent(speech, rate):
    voice = resample_poly(speech.samples, rate // 8000, 1)
    noisy = voice + np.random.default_rng(0).normal(0, voice.std() / 2, len(voice))  # 6 dB
    assert len(audible(noisy, rate)) == len(voice)


@pytest.mark.parametrize("pause_ms", [None, 0, 70])
def test_pauses_are_cut_alike_alone_and_in_company(speech, pause_ms):
    _, samples, rate = speech
    signals = [samples[: len(samples) // n] for n in (1, 2, 3, 9, 500, 10**9)]
    signals.append(np.insert(samples, 9000, np.zeros(rate)))
    for signal, cut in zip(signals, all_audible(signals, rate, pause_ms), strict=True):
        np.testing.assert_array_equal(cut, signal[kept_samples(signal, rate, pause_ms)])


@pytest.mark.parametrize("changes", [{}, {"mean_of": "speech", "root": 0.15}], ids=str)
def test_a_recordings_company_hardly_changes_a_bit_of_its_features(corpus, changes):
    """Training amplifies rounding, so what a cache happened to hold would otherwise move scores."""
    recordings = [read_audio(corpus / f"audio/{number:05}.wav") for number in range(12)]
    together = extract(frontend := mfcc(**changes), recordings, CPU)
    alone = [extract(frontend, [recording], CPU)[0] for recording in recordings]
    assert (torch.cat(together) != torch.cat(alone)).double().mean() < 0.01
