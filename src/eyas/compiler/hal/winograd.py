"""Winograd's method along one axis of a convolution: Toom-Cook multiplication, transposed.

`side` results of a filter with `taps` taps take `side + taps - 1` products, one at each point.
"""

import functools
from dataclasses import dataclass
from typing import Final

import numpy as np

from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import Array

# Where the polynomials are evaluated, besides 0, infinity and the negatives of these. Points on
# both sides of 1 keep the matrices' entries small, which is what the rounding error grows with.
_POSITIVE_POINTS: Final = {4: (1.0,), 6: (0.625, 1.5), 8: (0.5, 1.0, 2.0)}


@dataclass(frozen=True)
class Transforms:
    """The correlation of d with g is `result @ ((filter @ g) * (source @ d))`."""

    source: Array
    filter: Array
    result: Array


@dataclass(frozen=True)
class AxisMethod:
    """A filter that is longer than `taps`, or that has a stride, is cut into parts whose products
    are summed. The taps of a part are a stride apart. One point and one tap is the direct method.
    """

    size: int = 1
    stride: int = 1
    points: int = 1
    taps: int = 1

    @property
    def side(self) -> int:
        return self.points - self.taps + 1

    @property
    def phases(self) -> int:
        return min(self.stride, self.size)

    @property
    def parts(self) -> int:
        return self.phases * -(-self.size // (self.stride * self.taps))

    def first_tap(self, part: Dim) -> Dim:
        return part % self.phases + part // self.phases * (self.taps * self.stride)

    @property
    def transforms(self) -> Transforms:
        return _transforms(self.points, self.taps)

    @property
    def error_growth(self) -> float:
        """How much larger than a result its terms are, for random data and the worst result."""
        matrices = self.transforms
        energies = (matrices.source**2).sum(1) * (matrices.filter**2).sum(1)
        return float(np.sqrt((matrices.result**2 @ energies).max() / self.taps))

    def filter_matrix(self) -> Array:
        """[point, part, tap of the whole filter]. A part that runs past the end gets zeros."""
        firsts = np.array([self.first_tap(part) for part in range(self.parts)])
        taps = firsts[:, None] + self.stride * np.arange(self.taps)
        chosen = np.equal.outer(taps, np.arange(self.size))
        return np.asarray((self.transforms.filter @ chosen).swapaxes(0, 1), np.float32)

    def tap_scales(self) -> Array:
        """With its taps scaled by these, a filter's ends are its values at 0 and infinity."""
        matrix = self.transforms.filter
        return np.array([matrix[0, 0], *[1] * (self.taps - 2), matrix[-1, -1]], np.float32)


@functools.cache
def _transforms(count: int, taps: int) -> Transforms:
    if count == 1:
        return Transforms(*[np.ones((1, 1))] * 3)
    points = [0.0, *(sign * point for point in _POSITIVE_POINTS[count] for sign in (1, -1))]

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(count)).T
    # Scale each row to end in 1, which saves multiplications. The filter makes up for it.
    leading = np.array([row[np.abs(row) > 1e-9][-1] for row in interpolation])[:, None]
    source = np.round(interpolation / leading, 12)
    return Transforms(source, evaluation(taps) * leading, evaluation(count - taps + 1).T)
