"""Builds graph ops. It checks each op, and folds shape arithmetic and small constants at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from eyas.compiler import limits
from eyas.compiler.graph import folding, ops, scalar_ops
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.core import Block, Builder, Value
from eyas.compiler.ir.dims import Dim, Expr, Shape
from eyas.compiler.ir.location import located
from eyas.compiler.ir.types import TensorType
from eyas.compiler.ir.verifier import verify_op
from eyas.errors import InvalidModelError
from eyas.format.dtypes import Array, DType

# A number or a size next to a tensor takes that tensor's element type.
type Operand = Value | float | Expr

# Larger results wait for `fold_constants`, which weighs what folding them would cost.
_EAGER_ELEMENTS: Final = 1024


class GraphBuilder(Builder):
    def emit(
        self,
        op_class: type[ops.GraphOp],
        operands: Sequence[Value] = (),
        type: TensorType | None = None,
        regions: Sequence[Block] = (),
        **attributes: Any,
    ) -> Value:
        """Add an op. `type` is needed where the op's type rule does not fix the result."""
        types = [type or TensorType((), DType.BOOL)]
        op = self.create(op_class, operands, types, regions, **attributes)
        op.result.type = op.result_type()
        limits.check_shape(op.result.shape)
        verify_op(op)
        folded = self._folded(op)
        if folded is None:
            return op.result
        op.erase()
        return folded

    def _folded(self, op: ops.GraphOp) -> Value | None:
        if isinstance(op, ops.Broadcast):
            return None
        small = all(
            dims.bounds(value.tensor.count)[1] <= _EAGER_ELEMENTS
            for value in (op.result, *(() if isinstance(op, ops.View) else op.operands))
        )
        # NumPy transposes and slices without a copy.
        free = isinstance(op, ops.Transpose | ops.Slice) and isinstance(
            op.source.producer, ops.Constant
        )
        if (small or free) and (array := folding.fold_to_constant(op)) is not None:
            return self.constant(array)
        sizes = folding.fold_to_sizes(op)
        return None if sizes is None else self.sizes(sizes, op.result.dtype)

    # Sizes

    def require(self, condition: Dim, message: str, *values: Dim) -> None:
        """Check a condition on sizes: now if possible, otherwise in each call."""
        holds = conditions.decide(condition)
        if holds is False:
            raise InvalidModelError(located(self.location, message.format(*values)))
        if holds is None:
            self.create(ops.Require, condition=condition, message=message, values=values)

    def same_size(self, a: Dim, b: Dim, message: str = "sizes {0} and {1} must be equal") -> Dim:
        """Require two sizes to be equal, and give the plainer of them."""
        self.require(conditions.equal(a, b), message, a, b)
        return min(a, b, key=lambda size: (isinstance(size, Expr), len(str(size))))

    def bind_size(self, scalar: Value, name: str) -> Dim:
        """The value of an integer tensor of one element, as a size. `name` must be unused.

        Unless it is known now, the host program reads it in each call. See `ops.BindSize`.
        """
        scalar = self.convert(self.reshape(scalar, ()), DType.I64)
        if (known := folding.sizes_of(scalar)) is not None:
            size: Dim = known.item()
            return size
        return self.create(ops.BindSize, [scalar], symbol=dims.symbol(name)).symbol

    # Sources

    def constant(self, value: ArrayLike, dtype: DType | None = None) -> Value:
        array = np.asarray(value)
        if dtype is not None and array.dtype != dtype.numpy:
            array = scalar_ops.convert(array, dtype)
        dense = Dense(array)
        return self.create(ops.Constant, (), [dense.type], value=dense).result

    def sizes(self, values: Dim | Sequence[Dim] | Array, dtype: DType = DType.I64) -> Value:
        """A tensor of sizes, such as a shape."""
        array = np.asarray(values, object)
        if all(isinstance(value, int) for value in array.ravel()):
            wrapped = [value % (1 << 64) for value in array.ravel()]
            return self.constant(np.array(wrapped, np.uint64).reshape(array.shape), dtype)
        held = dtype if dtype in (DType.I32, DType.BOOL) else DType.I64
        type = TensorType(array.shape, held)
        return self.convert(self.emit(ops.Sizes, (), type, values=tuple(array.ravel())), dtype)

    def scalar(self, value: Operand, dtype: DType) -> Value:
        if isinstance(value, Value):
            return value
        return self.sizes(value, dtype) if isinstance(value, Expr) else self.constant(value, dtype)

    def full(self, shape: Iterable[Dim], value: Operand, dtype: DType) -> Value:
        return self.broadcast_to(self.scalar(value, dtype), shape)

    def iota(self, shape: Iterable[Dim], axis: int) -> Value:
        return self.emit(ops.Iota, (), TensorType(tuple(shape), DType.I64), axis=axis)

    # Elementwise

    def apply(self, name: str, *operands: Operand) -> Value:
        """The scalar op `name`, with NumPy's broadcasting."""
        data = operands[1:] if name == "select" else operands
        dtype = next(operand.dtype for operand in data if isinstance(operand, Value))
        values = self.broadcast_together(*(self.scalar(operand, dtype) for operand in operands))
        return self.emit(ops.ELEMENTWISE_CLASSES[name], values)

    def add(self, a: Operand, b: Operand) -> Value:
        return self.apply("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Value:
        return self.apply("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> Value:
        return self.apply("mul", a, b)

    def div(self, a: Operand, b: Operand) -> Value:
        return self.apply("div", a, b)

    def minimum(self, a: Operand, b: Operand) -> Value:
        return self.apply("min", a, b)

    def maximum(self, a: Operand, b: Operand) -> Value:
        return self.apply("max", a, b)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        return self.apply("select", condition, if_true, if_false)

    def convert(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.emit(ops.Convert, [x], TensorType(x.shape, dtype))

    def bitcast(self, x: Value, dtype: DType) -> Value:
        """Another width adds or takes away a last axis."""
        op_class = ops.Bitcast if dtype.bits == x.dtype.bits else ops.Reinterpret
        return x if x.dtype is dtype else self.emit(op_class, [x], TensorType(x.shape, dtype))

    def checked_index(self, index: Value, bound: Dim, *, wraps: bool) -> Value:
        known = folding.constant_of(index)
        known = known if known is None else Dense(known).compact
        if known is not None and known.size and known.dtype.kind == "i" and known.min() >= 0:
            highest = int(known.max())
            self.require(bound - 1 - highest, ops.CheckedIndex.MESSAGE, highest, bound)
            return self.convert(index, DType.I64)
        return self.emit(ops.CheckedIndex, [index], bound=bound, wraps=wraps)

    # Index maps

    def reshape(self, x: Value, shape: Iterable[Dim]) -> Value:
        """Also how a tensor takes on sizes that `same_size` has shown equal to its own."""
        type = TensorType(tuple(shape), x.dtype)
        return x if type == x.type else self.emit(ops.Reshape, [x], type)

    def insert_unit_dims(self, x: Value, axes: Iterable[int]) -> Value:
        """Add axes of size 1, at these places in the result."""
        shape = list(x.shape)
        for axis in sorted(axes):
            shape.insert(axis, 1)
        return self.reshape(x, shape)

    def broadcast_to(self, x: Value, shape: Iterable[Dim]) -> Value:
        type = TensorType(tuple(shape), x.dtype)
        x = self.insert_unit_dims(x, range(len(type.shape) - x.rank))
        return x if type == x.type else self.emit(ops.Broadcast, [x], type)

    def broadcast_together(self, *values: Value) -> list[Value]:
        shape = broadcast_shapes(*(value.shape for value in values))
        return [self.broadcast_to(value, shape) for value in values]

    def transpose(self, x: Value, permutation: Iterable[int]) -> Value:
        permutation = tuple(permutation)
        if permutation == tuple(range(x.rank)):
            return x
        return self.emit(ops.Transpose, [x], permutation=permutation)

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        order = list(range(x.rank))
        order.insert(destination % x.rank, order.pop(source))
        return self.transpose(x, order)

    def slice(
        self, x: Value, starts: Iterable[Dim], shape: Iterable[Dim], strides: Iterable[Dim]
    ) -> Value:
        type, starts, strides = TensorType(tuple(shape), x.dtype), tuple(starts), tuple(strides)
        if type == x.type and set(starts) <= {0} and set(strides) <= {1}:
            return x
        return self.emit(ops.Slice, [x], type, starts=starts, strides=strides)

    def slice_axis(self, x: Value, axis: int, start: Dim, count: Dim, stride: Dim = 1) -> Value:
        return self.slice(
            x,
            replaced((0,) * x.rank, axis, start),
            replaced(x.shape, axis, count),
            replaced((1,) * x.rank, axis, stride),
        )

    def pad(self, x: Value, low: Iterable[Dim], high: Iterable[Dim], fill: Operand = 0) -> Value:
        low, high = tuple(low), tuple(high)
        if {*low, *high} <= {0}:
            return x
        return self.emit(ops.Pad, [x, self.scalar(fill, x.dtype)], low=low, high=high)

    def concat(self, pieces: Sequence[Value], axis: int) -> Value:
        """Join along `axis`. The other sizes are required to agree."""
        shape = pieces[0].shape
        if len(pieces) > 1 and all(piece.rank == len(shape) for piece in pieces):
            for piece in pieces[1:]:
                shape = tuple(
                    a if i == axis else self.same_size(a, b, "cannot join sizes {0} and {1}")
                    for i, (a, b) in enumerate(zip(shape, piece.shape, strict=True))
                )
            pieces = [self.reshape(p, replaced(shape, axis, p.shape[axis])) for p in pieces]
        return pieces[0] if len(pieces) == 1 else self.emit(ops.Concat, pieces, axis=axis)

    # Data-dependent indices

    def gather(self, x: Value, coordinates: Sequence[Value]) -> Value:
        """`x[coordinates]` as in NumPy, with each coordinate clamped to its axis."""
        return self.emit(ops.Gather, [x, *self.broadcast_together(*coordinates)])

    def scatter(
        self, x: Value, coordinates: Sequence[Value], updates: Value, combiner: str = "replace"
    ) -> Value:
        places = [self.broadcast_to(coordinate, updates.shape) for coordinate in coordinates]
        return self.emit(ops.Scatter, [x, updates, *places], combiner=combiner)

    def sort(self, keys: Value, count: Dim, *, descending: bool = False) -> Value:
        return self.emit(ops.Sort, [keys], count=count, descending=descending)

    # Reductions and contractions

    def reduce(self, combiner: str, x: Value, axes: Iterable[int], keep: bool = False) -> Value:
        """Combine along `axes`. With `keep`, they stay as axes of size 1."""
        axes = tuple(sorted(axes))
        total = self.emit(ops.Reduce, [x], combiner=combiner, axes=axes) if axes else x
        return self.insert_unit_dims(total, axes) if keep else total

    def fold(
        self,
        sources: Sequence[Value],
        initial: Sequence[Value],
        step: Callable[[GraphBuilder, Sequence[Value], Sequence[Value]], Sequence[Value]],
    ) -> list[Value]:
        """See `ops.Fold`. `step` takes a builder, the accumulators and the elements.

        It is much slower than `reduce`, and each result that is used is a reduction of its own.
        """
        body = Block(TensorType((), value.dtype) for value in (*initial, *sources))
        b, count = GraphBuilder(body, None, self.location), len(initial)
        b.create(ops.Yield, step(b, body.arguments[:count], body.arguments[count:]))
        for op in reversed(body.ops()):
            if op.is_dead:
                op.erase()
        operands = [*sources, *(self.broadcast_to(v, sources[0].shape[:-1]) for v in initial)]
        return [
            self.emit(ops.Fold, operands, None, [body.clone({})], output=i) for i in range(count)
        ]

    def scan(self, combiner: str, x: Value, axis: int) -> Value:
        return self.emit(ops.Scan, [x], combiner=combiner, axis=axis)

    def reduce_window(self, combiner: str, x: Value, window: ops.Window) -> Value:
        """Pool over x, which is [batch, spatial..., channels]."""
        attributes: dict[str, Any] = _movement(window) | {
            "combiner": combiner,
            "sizes": tuple(window.sizes),
        }
        return self.emit(ops.ReduceWindow, [x], None, **attributes)

    def convolve(self, x: Value, filter: Value, window: ops.Window, groups: int = 1) -> Value:
        """See `ops.Convolve` for the layouts. The window's sizes are the filter's."""
        return self.emit(ops.Convolve, [x, filter], None, groups=groups, **_movement(window))

    def convolve_like(self, op: ops.Convolve, x: Value, filter: Value, window: ops.Window) -> Value:
        """A convolution that stands for `op`, and has its type."""
        attributes: dict[str, Any] = op.attributes | _movement(window)
        return self.reshape(
            self.emit(ops.Convolve, [x, filter], op.result.tensor, **attributes), op.result.shape
        )

    def contract(self, lhs: Value, rhs: Value) -> Value:
        """See `ops.Contract` for the layouts."""
        return self.emit(ops.Contract, [lhs, rhs])


def _movement(window: ops.Window) -> dict[str, Any]:
    return {key: tuple(getattr(window, key)) for key in ("strides", "dilations", "low", "high")}


def replaced(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis:][1:])


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    padded = {(1,) * (rank - len(shape)) + shape: None for shape in shapes}
    if len(padded) == 1:
        return next(iter(padded))
    return tuple(dims.broadcast(*sizes) for sizes in zip(*padded, strict=True))
