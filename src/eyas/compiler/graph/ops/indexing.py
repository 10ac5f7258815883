"""Ops whose indices come from data."""

from collections.abc import Iterator, Sequence

import numpy as np

from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.graph.scalar_ops import COMBINERS, ORDERED, SCALAR_OPS, widened
from eyas.compiler.ir.attributes import BOOL, DIM, one_of
from eyas.compiler.ir.conditions import Requirement, at_most, both, either
from eyas.compiler.ir.core import Attribute, Op, Operand, Operands, Value
from eyas.compiler.ir.dims import Shape
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType


def _expect_coordinates(op: Op, coordinates: Sequence[Value], target: Value, shape: Shape) -> None:
    op.expect(len(coordinates) == target.rank > 0, "there must be one coordinate for each axis")
    expected = TensorType(shape, DType.I64)
    op.expect(all(c.type == expected for c in coordinates), f"coordinates must be {expected}")


class Gather(GraphOp):
    """`result[i] = source[coordinates[0][i], coordinates[1][i], ...]`, each clamped to its axis.

    A coordinate that only passes an axis through is an iota, which kernels never compute.
    """

    name = "graph.gather"
    source = Operand(0)
    coordinates = Operands(1)
    # The source is also the weights of a product, so it is read in the layout that they get.
    shares_weights = Attribute(BOOL, default=False)

    def result_type(self) -> TensorType:
        shape = self.operands[-1].shape
        _expect_coordinates(self, self.coordinates, self.source, shape)
        return TensorType(shape, self.source.dtype)

    def requirements(self) -> Iterator[Requirement]:
        for extent in self.source.shape:
            if extent not in self.result.shape:
                some = either(extent - 1, -self.result.tensor.count)
                yield Requirement(some, "cannot gather from an empty tensor")

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        source, *coordinates = operands
        if coordinates[0].size == 0:
            return np.empty(coordinates[0].shape, source.dtype)
        pairs = zip(coordinates, source.shape, strict=True)
        return np.asarray(source[tuple(np.clip(c, 0, n - 1) for c, n in pairs)], source.dtype)


class Scatter(GraphOp):
    """The target, with `updates[i]` combined into the element at the coordinates of `i`.

    Updates apply in row-major order. One whose coordinates lie outside is dropped.
    """

    name = "graph.scatter"
    target = Operand(0)
    updates = Operand(1)
    coordinates = Operands(2)
    combiner = Attribute(one_of("replace", *COMBINERS))

    def result_type(self) -> TensorType:
        _expect_coordinates(self, self.coordinates, self.target, self.updates.shape)
        dtype = self.target.dtype
        self.expect(self.updates.dtype is dtype, "the updates must have the target's type")
        self.expect(
            self.combiner == "replace" or dtype.kind in SCALAR_OPS[self.combiner].kinds,
            f"{self.combiner} does not take {dtype}",
        )
        return self.target.tensor

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        target, updates, *coordinates = operands
        pairs = zip(coordinates, target.shape, strict=True)
        inside = np.logical_and.reduce([(c >= 0) & (c < n) for c, n in pairs])
        places = tuple(c[inside] for c in coordinates)
        result = target.copy()
        if self.combiner == "replace":
            result[places] = updates[inside]
        else:
            with np.errstate(all="ignore"):
                COMBINERS[self.combiner].at(result, places, updates[inside])
        return result


class Sort(GraphOp):
    """The first `count` positions of a stable sort along the last axis. NaN is the greatest."""

    name = "graph.sort"
    keys = Operand(0)
    count = Attribute(DIM)
    descending = Attribute(BOOL, default=False)

    def result_type(self) -> TensorType:
        self.expect(self.keys.rank > 0, "there is no axis to sort")
        self.expect(self.keys.dtype.kind in ORDERED, f"{self.keys.dtype} has no order")
        return TensorType((*self.keys.shape[:-1], self.count), DType.I64)

    def requirements(self) -> Iterator[Requirement]:
        extent = self.keys.shape[-1]
        fits = both(self.count, at_most(self.count, extent))
        yield Requirement(fits, "cannot take {0} of {1} elements", (self.count, extent))

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        keys = widened(operands[0])
        if self.descending:
            order = keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(keys, kind="stable")
        return np.asarray(order[..., : size(self.count)], np.int64)
