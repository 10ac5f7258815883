"""Ops that combine many elements with one scalar op. A long float sum may take any order."""

import numpy as np

from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.graph.ops.elementwise import CheckedIndex, Pointwise
from eyas.compiler.graph.ops.sources import Constant, Sizes
from eyas.compiler.graph.ops.window import WindowOp
from eyas.compiler.graph.scalar_ops import COMBINERS, SCALAR_OPS, identity, widened
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import BOOL, DIMS, INT, INTS, one_of
from eyas.compiler.ir.core import Attribute, Block, Operand, Operands, Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.indices import Index
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array


class Combining(GraphOp):
    source = Operand(0)
    combiner = Attribute(one_of(*COMBINERS))

    def of_shape(self, shape: Shape) -> TensorType:
        dtype = self.source.dtype
        accepted = dtype.kind in SCALAR_OPS[self.combiner].kinds
        self.expect(accepted, f"{self.combiner} does not take {dtype}")
        return TensorType(shape, dtype)

    @property
    def identity(self) -> int | float:
        return identity(self.combiner, self.source.dtype)


class Reduce(Combining):
    """Combines along `axes`, which are in order, and drops them."""

    name = "graph.reduce"
    axes = Attribute(INTS)
    # On a maximum: a NaN reaches all results by another way, so kernels may skip it here.
    may_skip_nan = Attribute(BOOL, default=False)

    @property
    def reduced_shape(self) -> Shape:
        return tuple(self.source.shape[axis] for axis in self.axes)

    @property
    def element_cost(self) -> Dim:
        return dims.product(self.reduced_shape)

    def source_index(self, index: Index, reduced: Index) -> Index:
        """The element at `reduced` among those that are combined into the result at `index`."""
        kept, combined = iter(index), iter(reduced)
        return tuple(next(combined if a in self.axes else kept) for a in range(self.source.rank))

    def result_type(self) -> TensorType:
        shape = self.source.shape
        self.expect(
            list(self.axes) == [axis for axis in range(len(shape)) if axis in self.axes],
            f"{list(self.axes)} are not distinct, ordered axes of a tensor of rank {len(shape)}",
        )
        return self.of_shape(tuple(n for axis, n in enumerate(shape) if axis not in self.axes))

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        source = widened(operands[0])
        total = COMBINERS[self.combiner].reduce(
            source, self.axes, source.dtype, initial=self.identity
        )
        return np.asarray(total).astype(operands[0].dtype)


class ReduceWindow(Combining, WindowOp):
    """Combines the elements under a window. Padding takes no part."""

    name = "graph.reduce_window"
    sizes = Attribute(DIMS)

    @property
    def window_sizes(self) -> Shape:
        return self.sizes

    @property
    def element_cost(self) -> Dim:
        return dims.product(map(dims.minimum, self.sizes, self.source.shape[1:-1], strict=False))

    def result_type(self) -> TensorType:
        return self.of_shape((*self.checked_positions(), self.source.shape[-1]))

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        source = widened(operands[0])
        total = np.full(self.result_shape(size), self.identity, source.dtype)
        for _, elements in self.taps(size, source, self.identity):
            total = COMBINERS[self.combiner](total, elements)
        return total.astype(operands[0].dtype)


class Fold(GraphOp):
    """Any reduction: a scalar body takes in the elements along the last axis, in order.

    The operands are sources of one shape, then the initial accumulators, which lack the last axis.
    The body has elementwise ops and constants of rank 0. It takes the accumulators, then an element
    of each source, and yields the accumulators. The result is accumulator number `output`.
    """

    name = "graph.fold"
    region_count = 1
    inputs = Operands()
    output = Attribute(INT, default=0)

    @property
    def body(self) -> Block:
        return self.regions[0]

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.body.last.operands if self.body.last else ()

    @property
    def sources(self) -> tuple[Value, ...]:
        return self.inputs[: -len(self.yielded)]

    @property
    def initial(self) -> tuple[Value, ...]:
        return self.inputs[-len(self.yielded) :]

    @property
    def element_cost(self) -> Dim:
        return self.inputs[0].shape[-1] * sum(op.element_cost for op in self.body.ops(GraphOp))

    def result_type(self) -> TensorType:
        self.expect(0 <= self.output < len(self.yielded) < len(self.inputs), "too few operands")
        shape, inner = self.sources[0].shape, self.body.ops()[:-1]
        self.expect(
            bool(shape)
            and all(source.shape == shape for source in self.sources)
            and all(initial.shape == shape[:-1] for initial in self.initial),
            "the sources must have the accumulators' shape and one more axis",
        )
        scalars = [TensorType((), value.dtype) for value in (*self.initial, *self.sources)]
        self.expect(
            [value.type for value in self.body.arguments] == scalars
            and [value.type for value in self.yielded] == scalars[: len(self.yielded)],
            "the body must take the accumulators and elements, and yield the accumulators",
        )
        own = {*self.body.arguments, *(result for op in inner for result in op.results)}
        self.expect(
            all(isinstance(op, Pointwise | Constant | Sizes) for op in inner)
            and not any(isinstance(op, CheckedIndex) or op.result.rank for op in inner)
            and all(own.issuperset(op.operands) for op in self.body),
            "the body may only compute scalars from its arguments",
        )
        return self.initial[self.output].tensor

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        sources, totals = operands[: len(self.sources)], operands[len(self.sources) :]
        for k in range(sources[0].shape[-1]):
            elements = (source[..., k] for source in sources)
            arrays = dict(zip(self.body.arguments, (*totals, *elements), strict=True))
            for op in self.body.ops(GraphOp):
                arrays[op.result] = op.evaluate(size, *(arrays[value] for value in op.operands))
            totals = tuple(arrays[value] for value in self.yielded)
        return np.broadcast_to(totals[self.output], self.result_shape(size))


class Scan(Combining):
    """Each element combined with all before it along `axis`."""

    name = "graph.scan"
    axis = Attribute(INT)

    def result_type(self) -> TensorType:
        self.expect(0 <= self.axis < self.source.rank, f"there is no axis {self.axis}")
        return self.of_shape(self.source.shape)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        source = widened(operands[0])
        totals = COMBINERS[self.combiner].accumulate(source, self.axis, source.dtype)
        return totals.astype(operands[0].dtype)
