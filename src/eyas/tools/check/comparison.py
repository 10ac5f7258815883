"""Compares a result with what a check expects. Every comparison takes NaN to match NaN."""

from typing import Final

import numpy as np

from eyas.compiler.frontends.mlir import Comparison
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType, Kind

_INFINITELY_FAR: Final = np.iinfo(np.uint64).max


def difference(actual: Array, expected: Array, comparison: Comparison) -> str | None:
    """How `actual` fails to match, if it does."""
    types = [TensorType(x.shape, DType.of(x.dtype)) for x in (actual, expected)]
    if types[0] != types[1]:
        return f"the result is a {types[0]}, not a {types[1]}"
    dtype = types[0].dtype
    found, wanted = _parts(actual), _parts(expected)
    wrong = ~_matches(found, wanted, comparison).all(axis=1)
    if not wrong.any():
        return None
    distance, shown = "", int(wrong.argmax())
    if dtype.kind in (Kind.FLOAT, Kind.COMPLEX):
        ulps = np.where(wrong, ulps_apart(found, wanted).max(axis=1), 0)
        shown = int(ulps.argmax()) if ulps.any() else shown
        distance = "" if ulps[shown] == _INFINITELY_FAR else f" (at most {ulps[shown]} ULP)"
    index = [int(i) for i in np.unravel_index(shown, actual.shape)]
    return (
        f"{wrong.sum()} of {actual.size} element(s) differ{distance}; "
        f"at {index}, {actual.flat[shown]!s} should be {expected.flat[shown]!s}"
    )


def _parts(array: Array) -> Array:
    """One row for each element: the element, or its real and imaginary parts."""
    flat = array.reshape(-1, 1)
    return np.hstack([flat.real, flat.imag]) if array.dtype.kind == "c" else flat


def _matches(actual: Array, expected: Array, comparison: Comparison) -> Array:
    if not DType.of(actual.dtype).is_float:
        return np.asarray(actual == expected)
    if comparison.kind == "close":
        ulps = ulps_apart(actual, expected)
        return (comparison.min_ulps <= ulps) & (ulps <= comparison.max_ulps)
    with np.errstate(all="ignore"):
        wide = actual.astype(np.float64), expected.astype(np.float64)
        return np.isclose(*wide, comparison.relative, comparison.absolute, equal_nan=True)


def ulps_apart(a: Array, b: Array) -> Array:
    """How many steps from float to float lead from `a` to `b`. None lead to an infinity."""
    with np.errstate(all="ignore"):
        x, y = a.astype(np.float64), b.astype(np.float64)
        steps = [np.abs(v).view(f"u{a.itemsize}").astype(np.uint64) for v in (a, b)]
    apart = np.where((x < 0) == (y < 0), np.maximum(*steps) - np.minimum(*steps), np.add(*steps))
    apart = np.where(np.isfinite(x) & np.isfinite(y), apart, np.uint64(_INFINITELY_FAR))
    return np.where((x == y) | (np.isnan(x) & np.isnan(y)), np.uint64(0), apart)
