"""The orders in which weights are stored."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Final

import numpy as np

from eyas.compiler.hal.winograd import AxisMethod
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import Array

# Weights are packed a piece at a time, so that compiling needs no second copy of a large one.
_PIECE_ELEMENTS: Final = 1 << 18
# Linux caches a file in runs as long as its writes, and maps a whole run when a byte is read. With
# short ones, the rows of a table that no call gathers stay out of the process.
_ROW_MAJOR_WRITE_BYTES: Final = 1 << 16
_AXES: Final = ("outer", "inner")


@dataclass(frozen=True)
class PanelLayout:
    """A right-hand side [batch, tap, depth, group, column], in the order that tiles read it.

    That order is batch, group, block of depth, panel of columns, tap, depth, column. The last panel
    is padded with zeros, and the last block may be short. With an `interleave` of 2, each step of
    the depth is two rows, and each column holds its two elements side by side.
    """

    taps: int
    depth: int
    groups: int
    columns: int
    depth_block: int
    panel_columns: int
    interleave: int = 1

    def as_attribute(self) -> dict[str, int]:
        return asdict(self)

    def matrix_offset(self, k: Dim, column: Dim) -> Dim:
        """Where an element is, if the weights are one matrix."""
        width, start = self.panel_columns, k // self.depth_block * self.depth_block
        lines = dims.minimum(self.depth - start, self.depth_block)
        panel = start * dims.round_up(self.columns, width) + column // width * width * lines
        return panel + (k - start) * width + column % width

    def pieces(self, array: Array) -> Iterator[Array]:
        pair, width = self.interleave, self.panel_columns
        source = array.reshape(-1, self.taps, self.depth, pair, self.groups, self.columns)
        step = width * max(_PIECE_ELEMENTS // (self.taps * self.depth_block * width), 1)
        for batch, group in np.ndindex(len(source), self.groups):
            for k in range(0, self.depth, self.depth_block):
                for n in range(0, self.columns, step):
                    part = source[batch, :, k : k + self.depth_block, :, group, n : n + step]
                    if short := -part.shape[-1] % width:
                        part = np.pad(part, ((0, 0), (0, 0), (0, 0), (0, short)))
                    yield part.reshape(*part.shape[:3], -1, width).transpose(3, 0, 1, 4, 2)


@dataclass(frozen=True, kw_only=True)
class WinogradLayout(PanelLayout):
    """A filter that is transformed along two axes. Its points are the batch and its parts the taps.
    The groups come first.

    With `expands`, the inner axis keeps its taps, scaled, and only the outer points are the batch.
    """

    outer: AxisMethod
    inner: AxisMethod
    expands: bool

    def as_attribute(self) -> dict[str, int]:
        fields = asdict(self)
        axes = {f"{axis}_{k}": v for axis in _AXES for k, v in fields.pop(axis).items()}
        return {key: int(value) for key, value in (fields | axes).items()}

    def pieces(self, array: Array) -> Iterator[Array]:
        outer, inner = self.outer, self.inner
        panels = dataclasses.replace(self, groups=1)
        matrices = inner.filter_matrix()
        if self.expands:
            matrices = np.diag(inner.tap_scales())[None, :, : inner.size]
        for group in np.split(array, self.groups, -1):
            filter = np.ascontiguousarray(group).reshape(outer.size, -1)
            for outer_matrix in outer.filter_matrix():
                rows = (outer_matrix @ filter).reshape(outer.parts, inner.size, -1)
                for inner_matrix in matrices:
                    yield from PanelLayout.pieces(panels, inner_matrix @ rows)


def layout_from(attribute: Mapping[str, int]) -> PanelLayout:
    if "expands" not in attribute:
        return PanelLayout(**attribute)
    fields: dict[str, Any] = dict(attribute)
    for axis in _AXES:
        names = (field.name for field in dataclasses.fields(AxisMethod))
        fields[axis] = AxisMethod(*(fields.pop(f"{axis}_{name}") for name in names))
    return WinogradLayout(**fields)


def row_major_pieces(array: Array) -> Iterator[Array]:
    if array.size <= _PIECE_ELEMENTS or array.flags.c_contiguous:
        flat = np.ascontiguousarray(array).reshape(-1)
        step = _ROW_MAJOR_WRITE_BYTES // flat.itemsize
        yield from (flat[start : start + step] for start in range(0, len(flat), step))
        return
    step = _PIECE_ELEMENTS * len(array) // array.size
    for start in range(0, len(array), step or 1):
        yield from row_major_pieces(array[start : start + step] if step else array[start])
