import numpy as np
import pytest
import torch

from spkver.estimation.normal_equations import solve_positive, weighted_products


@pytest.mark.parametrize("size", [1, 41, 128, 200])
def test_weighted_fits_agree_with_numpy_once_threads_have_been_set(size):
    torch.set_num_threads(torch.get_num_threads())
    inputs, wanted, weights = torch.randn(500, size), torch.randn(500), torch.rand(4, 500)
    right = ((weights * wanted) @ inputs)[..., None]
    found = solve_positive(weighted_products(weights, inputs), right)[..., 0]
    for own, roots in zip(found, weights.sqrt(), strict=True):
        expected = np.linalg.lstsq(inputs * roots[:, None], wanted * roots, rcond=None)[0]
        np.testing.assert_allclose(own, expected, atol=1e-4)
