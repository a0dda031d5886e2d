import dtw
import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from spkver.frontend.features import Features
from spkver.recognition.phrases import Phrases
from spkver.scoring.templates import warping_distances


def rows(pieces):
    return Phrases(Features.of(pieces), [()] * len(pieces)).frames(range(len(pieces)))


@given(st.lists(st.tuples(st.integers(2, 30), st.integers(2, 30)), min_size=1, max_size=5))
def test_agrees_with_dtw_python(shapes):
    tests = [torch.randn(frames, 3) for frames, _ in shapes]
    templates = [torch.randn(min(size, 2 * frames - 1), 3) for frames, size in shapes]
    pairs = zip(tests, templates, strict=True)
    expected = [dtw.dtw(a.numpy(), b.numpy(), step_pattern="asymmetric").distance for a, b in pairs]
    np.testing.assert_allclose(warping_distances(rows(tests), rows(templates)), expected, rtol=1e-4)


def test_a_template_too_long_to_follow_is_thinned():
    ramp = torch.arange(101.0)[:, None]
    assert warping_distances(rows([ramp[::25], ramp[:1]]), rows([ramp, ramp])).tolist() == [0, 0]
