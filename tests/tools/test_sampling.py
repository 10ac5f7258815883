import numpy as np
import pytest

import eyas
from eyas.tools.generate.sampling import Sampler


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [
        (0, 1, [0, 1, 0, 0]),
        (1, 1, [0.1, 0.6, 0, 0.3]),
        (1, 0.8, [0, 2 / 3, 0, 1 / 3]),
        (0.5, 1, [1 / 46, 36 / 46, 0, 9 / 46]),
        (1e-320, 1, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_with_their_probabilities(temperature, top_p, expected):
    logits = np.array([np.log(0.1), np.log(0.6), -np.inf, np.log(0.3)], np.float32)
    sampler = Sampler(temperature, top_p, seed=0)
    shares = np.bincount([sampler.choose(logits) for _ in range(3000)], minlength=4) / 3000
    np.testing.assert_allclose(shares, expected, atol=0.03)
    assert ((shares == 0) == (np.array(expected) == 0)).all()


def test_a_wide_nucleus_is_not_cut_short():
    sampler, logits = Sampler(1, 0.5, seed=0), np.linspace(0, -0.01, 2000, dtype=np.float32)
    assert 900 < max(sampler.choose(logits) for _ in range(200)) < 1000


def test_logits_that_are_not_finite_are_an_error():
    with pytest.raises(eyas.ExecutionError, match="not finite"):
        Sampler(0, 1, None).choose(np.array([0, np.nan], np.float32))
