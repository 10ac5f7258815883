"""Index maps: ops that move elements and compute nothing."""

from collections.abc import Container, Iterator

import numpy as np

from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import DIMS, INT, INTS
from eyas.compiler.ir.conditions import Requirement, at_most, both, either, equal
from eyas.compiler.ir.core import Attribute, Operand, Operands, Value
from eyas.compiler.ir.dims import Shape
from eyas.compiler.ir.indices import Index, reshape_index
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, as_bytes


class View(GraphOp):
    """Each element of the result is one element of the source."""

    source = Operand(0)

    @property
    def element_cost(self) -> int:
        return 0

    def source_index(self, index: Index) -> Index:
        raise NotImplementedError

    def result_index(self, index: Index) -> Index | None:
        """The inverse of `source_index`, for the views that have one."""
        return None

    def result_type(self) -> TensorType:
        return TensorType(self.result.shape, self.source.dtype)


class Broadcast(View):
    """Repeats the axes of size 1. A symbolic size may turn out to be 1, and is repeated then."""

    name = "graph.broadcast"

    def result_type(self) -> TensorType:
        self.expect(self.source.rank == self.result.rank, "the rank must stay the same")
        return super().result_type()

    def requirements(self) -> Iterator[Requirement]:
        yield from self.sizes_not_negative()
        for old, new in zip(self.source.shape, self.result.shape, strict=True):
            if old not in (1, new):
                fits = either(equal(old, 1), equal(old, new))
                yield Requirement(fits, "sizes {0} and {1} do not broadcast", (old, new))

    def repeated_axes(self) -> list[int]:
        """The axes along which an element of the source may be read more than once."""
        pairs = enumerate(zip(self.source.shape, self.result.shape, strict=True))
        return [axis for axis, (old, new) in pairs if not _stays(old, new)]

    def source_index(self, index: Index) -> Index:
        return tuple(
            i if _stays(old, new) else i * dims.clamp(old - 1, 0, 1)
            for i, old, new in zip(index, self.source.shape, self.result.shape, strict=True)
        )

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return np.broadcast_to(operands[0], self.result_shape(size))


def _stays(old: dims.Dim, new: dims.Dim) -> bool:
    return old == new or dims.bounds(old)[0] > 1 or dims.unit_together(old, new)


class Reshape(View):
    name = "graph.reshape"

    def requirements(self) -> Iterator[Requirement]:
        yield from self.sizes_not_negative()
        old, new = self.source.tensor.count, self.result.tensor.count
        yield Requirement(equal(old, new), "cannot reshape {0} elements into {1}", (old, new))

    def source_index(self, index: Index) -> Index:
        return reshape_index(index, self.result.shape, self.source.shape)

    def result_index(self, index: Index) -> Index:
        return reshape_index(index, self.source.shape, self.result.shape)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return operands[0].reshape(self.result_shape(size))


class Transpose(View):
    """Axis `i` of the result is axis `permutation[i]` of the source."""

    name = "graph.transpose"
    permutation = Attribute(INTS)

    def result_type(self) -> TensorType:
        self.expect(
            sorted(self.permutation) == list(range(self.source.rank)),
            f"{list(self.permutation)} is not a permutation of {self.source.rank} axes",
        )
        return TensorType(self.result_index(self.source.shape), self.source.dtype)

    def source_index(self, index: Index) -> Index:
        return tuple(index[self.permutation.index(axis)] for axis in range(len(index)))

    def result_index(self, index: Index) -> Index:
        return tuple(index[axis] for axis in self.permutation)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return operands[0].transpose(self.permutation)


class Slice(View):
    """Element `i` is element `starts + i * strides` of the source. A negative stride reverses."""

    name = "graph.slice"
    starts = Attribute(DIMS)
    strides = Attribute(DIMS)

    def result_type(self) -> TensorType:
        ranks = {self.source.rank, self.result.rank, len(self.starts), len(self.strides)}
        self.expect(len(ranks) == 1, "there must be a start, a stride and a size for each axis")
        return super().result_type()

    def requirements(self) -> Iterator[Requirement]:
        yield from self.sizes_not_negative()
        lasts = self.source_index(tuple(count - 1 for count in self.result.shape))
        axes = zip(self.starts, lasts, self.result.shape, self.source.shape, strict=True)
        for first, last, count, extent in axes:
            if (first, last) != (0, extent - 1):
                inside = both(first, last, at_most(first, extent - 1), at_most(last, extent - 1))
                yield Requirement(
                    either(inside, -count),
                    "elements {0} to {1} are not within an axis of size {2}",
                    (first, last, extent),
                )

    def source_index(self, index: Index) -> Index:
        steps = zip(index, self.starts, self.strides, strict=True)
        return tuple(start + i * stride for i, start, stride in steps)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        axes = zip(self.starts, self.strides, self.result_shape(size), strict=True)
        result = operands[0]
        for axis, (start, stride, count) in enumerate(axes):
            leading = (slice(None),) * axis
            result = result[(*leading, slice(size(start), None, size(stride) or 1))]
            result = result[(*leading, slice(count))]
        return result


class Reinterpret(GraphOp):
    """The same bytes as elements of another width, which adds or takes away a last axis.

    Complex tensors exist only as a function's arguments and results, and are pairs in between.
    """

    name = "graph.reinterpret"
    source = Operand(0)

    def result_type(self) -> TensorType:
        old, new = self.source.dtype, self.result.dtype
        self.expect(min(old.bits, new.bits) >= 8 and old.bits != new.bits, "the widths must differ")
        if old.bits > new.bits:
            return TensorType((*self.source.shape, old.bits // new.bits), new)
        parts = new.bits // old.bits
        self.expect(self.source.shape[-1:] == (parts,), f"the last axis must have size {parts}")
        return TensorType(self.source.shape[:-1], new)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return as_bytes(operands[0]).view(self.result.dtype.numpy).reshape(self.result_shape(size))


class Pad(GraphOp):
    """Surrounds the source with `fill`, a tensor of rank 0."""

    name = "graph.pad"
    source = Operand(0)
    fill = Operand(1)
    low = Attribute(DIMS)
    high = Attribute(DIMS)

    def result_type(self) -> TensorType:
        source = self.source
        self.expect(len(self.low) == len(self.high) == source.rank, "each axis needs its padding")
        self.expect(self.fill.type == TensorType((), source.dtype), "the fill must be one element")
        sizes = zip(self.low, source.shape, self.high, strict=True)
        return TensorType(tuple(low + size + high for low, size, high in sizes), source.dtype)

    def requirements(self) -> Iterator[Requirement]:
        for amount in (*self.low, *self.high):
            yield Requirement(amount, "the padding {0} is negative", (amount,))

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        source, fill = operands
        result = np.full(self.result_shape(size), fill, source.dtype)
        starts = map(size, self.low)
        result[tuple(slice(s, s + n) for s, n in zip(starts, source.shape, strict=True))] = source
        return result


class Concat(GraphOp):
    name = "graph.concat"
    pieces = Operands()
    axis = Attribute(INT)

    def result_type(self) -> TensorType:
        self.expect(bool(self.pieces), "there is nothing to join")
        first = self.pieces[0]
        self.expect(0 <= self.axis < first.rank, f"there is no axis {self.axis}")
        for piece in self.pieces:
            if (self._with_size(piece.shape, 0), piece.dtype) != (
                self._with_size(first.shape, 0),
                first.dtype,
            ) or piece.rank != first.rank:
                self.expect(False, f"cannot join {first.type} and {piece.type}")
        total = sum(piece.shape[self.axis] for piece in self.pieces)
        return TensorType(self._with_size(first.shape, total), first.dtype)

    def _with_size(self, shape: Shape, size: dims.Dim) -> Shape:
        return (*shape[: self.axis], size, *shape[self.axis + 1 :])

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return np.concatenate(operands, self.axis)


def resolve_views(value: Value, index: Index, stop: Container[Value] = ()) -> tuple[Value, Index]:
    """The tensor under all views of `value`, and the index there."""
    while isinstance(view := value.producer, View) and value not in stop:
        value, index = view.source, view.source_index(index)
    return value, index
