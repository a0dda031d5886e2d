import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import QuantileRegressor

from spkver.data.audio import read_audio
from spkver.data.distortion import convolved, mixed
from spkver.frontend.acoustics import acoustics
from spkver.scoring.fusion import Fusion
from spkver.serving.thresholds import threshold_for


def test_levelling_agrees_with_scikit_learns_quantile_regression():
    measures = torch.rand(3000, 2, dtype=torch.float64)
    scores = 3 * measures[:, :1] + (1 + measures[:, 1:]) * torch.randn(3000, 1)
    plain = Fusion(torch.ones(1).double(), torch.zeros(()).double())
    fusion = plain.levelled(scores, measures, torch.ones(3000))
    peer = QuantileRegressor(quantile=0.95, alpha=0).fit(measures, scores[:, 0])
    assert (-fusion.weights[1:]).tolist() == pytest.approx(peer.coef_, abs=0.4)
    usual, wild = (fusion(torch.tensor([[0, x, 0.5]])) for x in (0.0, -50.0))
    assert wild == usual  # a measure counts only within the range that it had


@given(st.integers(2, 400), st.floats(0.1, 50), st.integers(0, 99))
def test_no_more_impostors_pass_than_were_asked_for(count, percent, seed):
    impostors = torch.from_numpy(np.sort(np.random.default_rng(seed).normal(size=count)))
    assert 100 * (impostors > threshold_for(impostors, percent)).sum() <= percent * count + 1e-6


def test_a_signature_tells_the_room_and_clarity_the_noise(corpus):
    rng = np.random.default_rng(0)
    one, other = (read_audio(path).samples for path in sorted(corpus.glob("audio/*"))[:40:20])
    hall, cellar = rng.normal(size=(2, 2400)) * 1000 ** -np.linspace(0, 1, 2400) / 20
    here, also_here, there = (
        acoustics(convolved(*pair), 8000)[2:]
        for pair in ((one, hall), (other, hall), (other, cellar))
    )
    assert here @ also_here > 4 * abs(here @ there)
    noisy = (mixed(one, rng.normal(size=len(one)), snr) for snr in (0, 5, 20))
    clarities = [float(acoustics(samples, 8000)[1]) for samples in noisy]
    assert np.diff(clarities).min() > 2
