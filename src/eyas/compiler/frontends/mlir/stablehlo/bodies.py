"""The scalar regions of reductions, scatters and sorts."""

from collections.abc import Sequence

from eyas.compiler.frontends.mlir.items import Item, flattened, rebuilt
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.syntax.types import as_tensor
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.graph.composites.complex_numbers import Number, partwise
from eyas.compiler.graph.composites.scalar_function import ScalarFunction
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


def promoted(b: GraphBuilder, node: Node, region: int, operands: Sequence[Number]) -> list[Number]:
    """A combining region may work in wider types than the operands have."""
    arguments = node.region(region).arguments
    node.expect(
        len(arguments) == 2 * len(operands), f"the body must take {2 * len(operands)} values"
    )
    types = [as_tensor(argument.type) for argument in arguments]
    return [
        complex_numbers.convert(b, x, type.dtype) if type else x
        for x, type in zip(operands, types, strict=False)
    ]


def combining(b: GraphBuilder, node: Node, region: int, models: Sequence[Number]) -> ScalarFunction:
    """A region that takes two of each model's elements, and gives one."""
    dtypes = [value.dtype for value in flattened(models)]
    function = ScalarFunction(
        b, dtypes * 2, lambda xs: flattened(node.map_region(region, rebuilt([*models] * 2, xs)))
    )
    gives = [result.dtype for result in function.results]
    node.expect(gives == dtypes, "the body must give the types that it takes")
    return function


def comparing(b: GraphBuilder, node: Node, region: int, models: Sequence[Number]) -> ScalarFunction:
    """A region that takes a pair of each model's elements. The function has all firsts first."""

    def compare(arguments: list[Value]) -> list[Value]:
        items, count = rebuilt([*models] * 2, arguments), len(models)
        pairs: list[Item] = [items[i + side] for i in range(count) for side in (0, count)]
        return flattened(node.map_region(region, pairs))

    function = ScalarFunction(b, [value.dtype for value in flattened(models)] * 2, compare)
    node.expect(
        [x.dtype for x in function.results] == [DType.BOOL], "the body must give a tensor<i1>"
    )
    return function


def of_one_shape(b: GraphBuilder, node: Node, operands: Sequence[Number]) -> list[Number]:
    node.expect(len({x.rank for x in operands}) == 1, "expected operands of one shape")
    shape = operands[0].shape
    for x in operands:
        shape = tuple(map(b.same_size, shape, x.shape, strict=False))
    return [partwise(lambda part: b.reshape(part, shape), x) for x in operands]
