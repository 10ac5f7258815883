"""Chooses each token from the model's logits."""

import math
from typing import Final

import numpy as np

from eyas.errors import ArgumentError, ExecutionError
from eyas.format.dtypes import Array

# The nucleus is nearly always among this many tokens, and sorting all takes as long as a step.
_LIKELY: Final = 256


class Sampler:
    """Greedy at a temperature of 0. Otherwise it draws from the likeliest `top_p` of the mass."""

    def __init__(self, temperature: float, top_p: float, seed: int | None) -> None:
        if not 0 <= temperature < math.inf:
            raise ArgumentError(f"the temperature must be 0 or more, not {temperature}")
        if not 0 < top_p <= 1:
            raise ArgumentError(f"top_p must be above 0 and at most 1, not {top_p}")
        if seed is not None and seed < 0:
            raise ArgumentError(f"the seed must be 0 or more, not {seed}")
        self._temperature, self._top_p = temperature, top_p
        self._random = np.random.default_rng(seed) if temperature else None

    def choose(self, logits: Array) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise ExecutionError("the model gave logits that are not finite")
        if self._random is None:
            return best
        with np.errstate(over="ignore"):
            weights = np.exp((logits - logits[best]) / np.float32(max(self._temperature, 1e-30)))
        tokens = self._nucleus(weights) if self._top_p < 1 else None
        totals = np.cumsum(weights if tokens is None else weights[tokens], dtype=np.float64)
        drawn = int(np.searchsorted(totals, self._random.random() * totals[-1], side="right"))
        return drawn if tokens is None else int(tokens[drawn])

    def _nucleus(self, weights: Array) -> Array:
        wanted = self._top_p * weights.sum(dtype=np.float64)
        tokens = np.argpartition(weights, -min(_LIKELY, len(weights)))[-_LIKELY:]
        if weights[tokens].sum(dtype=np.float64) < wanted:
            tokens = np.arange(len(weights))
        tokens = tokens[np.argsort(-weights[tokens], kind="stable")]
        return tokens[: np.searchsorted(np.cumsum(weights[tokens], dtype=np.float64), wanted) + 1]
