"""Matmul and convolution as one problem: for each batch, [rows, taps x depth] by [.., columns]."""

from dataclasses import dataclass

from eyas.compiler.flow.structure import has_contiguous_rows
from eyas.compiler.graph import ops
from eyas.compiler.graph.ops.contractions import interleave_of
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.dims import Dim, Shape, Symbol
from eyas.compiler.ir.indices import Index, flatten, index_over, unflatten
from eyas.compiler.targets.kernel.evaluator import inside_tests
from eyas.errors import CompileError


@dataclass(frozen=True)
class Product:
    op: ops.Contract | ops.Convolve
    batch: Dim
    rows: Dim
    tap_shape: Shape
    # The steps of each tap, which are a run in the lhs. A step is `interleave` elements.
    depth: Dim
    columns: Dim
    groups: int = 1

    @property
    def lhs(self) -> Value:
        return self.op.operands[0]

    @property
    def rhs(self) -> Value:
        return self.op.operands[1]

    @property
    def interleave(self) -> int:
        return interleave_of(self.lhs.dtype)

    @property
    def taps(self) -> Dim:
        return dims.product(self.tap_shape)

    @property
    def is_padded(self) -> bool:
        return isinstance(self.op, ops.Convolve) and not {*self.op.low, *self.op.high} <= {0}

    def expect_contiguous_rows(self) -> None:
        if not has_contiguous_rows(self.lhs):
            raise CompileError(f"the rows of the lhs of {self.op.name} must be runs in memory")
        if self.op.result.dtype.bits < 32 or self.rhs.shape[-2] % self.interleave != 0:
            raise CompileError(f"{self.op.name} has types that the graph phase would have changed")

    def lhs_row(self, batch: Dim, row: Dim, tap: Index) -> tuple[Index, list[Dim]]:
        """Where a tap starts (for the first group), and tests that fail if that is padding."""
        op = self.op
        if isinstance(op, ops.Contract):
            return (*unflatten(batch, op.batch_shape), *unflatten(row, op.row_shape), 0), []
        image, *position = unflatten(row, op.result.shape[:-1])
        spatial = op.window.source_index(tuple(position), (*tap, 0))
        tests = inside_tests(spatial, op.source.shape[1:-1], op.low, op.high)
        return (image, *spatial, 0), tests

    def rhs_index(self, batch: Dim, tap: Dim, k: Dim, column: Dim) -> Index:
        op = self.op
        if isinstance(op, ops.Contract):
            return (*unflatten(batch, op.batch_shape), k, column)
        within_tap = op.filter.shape[len(self.tap_shape) : -1]
        position = (*unflatten(tap, self.tap_shape), *unflatten(k, within_tap))
        return (*position, batch * self.columns + column)

    def result_index(self, batch: Dim, row: Dim, column: Dim) -> Index:
        op = self.op
        if isinstance(op, ops.Contract):
            return (*unflatten(batch, op.batch_shape), *unflatten(row, op.row_shape), column)
        return (*unflatten(row, op.result.shape[:-1]), batch * self.columns + column)


def product_of(op: Op) -> Product:
    pair = interleave_of(op.operands[0].dtype)
    if isinstance(op, ops.Contract):
        batch, rows = dims.product(op.batch_shape), dims.product(op.row_shape)
        return Product(op, batch, rows, (), op.rhs.shape[-2] // pair, op.rhs.shape[-1])
    assert isinstance(op, ops.Convolve)
    tap_shape, (depth, features) = op.window_sizes, op.filter.shape[-2:]
    if _last_taps_are_one_run(op):
        tap_shape, depth = tap_shape[:-1], depth * tap_shape[-1]
    rows = dims.product(op.result.shape[:-1])
    return Product(op, op.groups, rows, tap_shape, depth // pair, features // op.groups, op.groups)


def _last_taps_are_one_run(op: ops.Convolve) -> bool:
    if not op.strides or (op.low[-1], op.high[-1], op.dilations[-1], op.groups) != (0, 0, 1, 1):
        return False
    return has_contiguous_pixels(op.source)


def has_contiguous_pixels(image: Value) -> bool:
    """Whether each pixel's channels follow those of the one before, along the last spatial axis."""
    column = Symbol("#column", image.shape[-2])
    *outer, _, _ = index_over(image.shape, "i")
    base, index = resolve_views(image, (*outer, column.dim, 0))
    return dims.linear_coefficient(flatten(index, base.shape), column) == image.shape[-1]
