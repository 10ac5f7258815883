"""Rounds weights to small integers."""

from typing import Final, NamedTuple

import numpy as np

from eyas.format.dtypes import Array, DType

# Columns are taken a few at a time, which stay in the cache and need no second copy of the matrix.
_PIECE_ELEMENTS: Final = 1 << 16
# With 4 bits it pays to try other steps than the one that just fits the largest weight. These are
# the numbers of steps from 0 to that weight. Clipping it further costs more in a model's loss than
# it saves in the weights' error.
_STEP_COUNTS: Final = {8: (127.0,), 4: (8.0, 7.0, 7.5, 8.5)}


class Rounded(NamedTuple):
    integers: Array
    scales: Array


def round_by_groups(matrix: Array, group: int, bits: int) -> Rounded | None:
    """One bf16 scale for each `group` rows of a column. None if a weight is not finite."""
    rows, columns = matrix.shape
    integers = np.empty((columns, rows), np.int8)
    scales = np.empty((columns, rows // group), DType.BF16.numpy)
    step = max(_PIECE_ELEMENTS // rows, 1)
    for start in range(0, columns, step):
        part = slice(start, start + step)
        # A group to each column: NumPy reduces a short axis well only if it is not the last.
        groups = np.ascontiguousarray(matrix.T[part].reshape(-1, group).T, np.float32)
        if not np.isfinite(groups).all():
            return None
        rounded = _round_columns(groups, bits)
        integers[part] = rounded.integers.T.reshape(-1, rows)
        scales[part] = rounded.scales.reshape(-1, rows // group)
    return Rounded(integers.T, scales.T)


def _round_columns(weights: Array, bits: int) -> Rounded:
    lowest, highest = weights.min(0), weights.max(0)
    # The integers reach further on the negative side, so the largest weight goes there.
    extreme = np.where(highest > -lowest, -highest, -lowest)

    def integers_for(scales: Array) -> Array:
        steps = np.rint(weights / np.where(scales == 0, 1, scales))
        return np.asarray(np.clip(steps, -(1 << bits - 1), (1 << bits - 1) - 1, out=steps))

    candidates = np.array([extreme / count for count in _STEP_COUNTS[bits]])
    candidates = candidates.astype(DType.BF16.numpy).astype(np.float32)
    scales = candidates[0]
    if len(candidates) > 1:
        unit = np.where(extreme == 0, 1, extreme)  # So that the squares stay in range.
        errors = [np.square((integers_for(s) * s - weights) / unit).sum(0) for s in candidates]
        scales = np.choose(np.argmin(errors, 0), candidates)
    return Rounded(integers_for(scales), scales)
