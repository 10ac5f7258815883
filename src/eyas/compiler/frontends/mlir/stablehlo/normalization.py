"""Batch normalisation."""

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.indexing import along_axis, flatten
from eyas.compiler.graph.composites.normalization import inverse_root
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.graph.composites.reductions import mean
from eyas.compiler.ir.core import Value


def _operands(b: GraphBuilder, node: Node, count: int) -> tuple[list[int], list[Value]]:
    """The axes that the statistics are over, and the operands, with each list on its axis."""
    x = node.tensor(0)
    node.expect(
        x.dtype.is_float and len(node.operands) == count, f"expected {count} float operands"
    )
    axis = node.axis("feature_index", x.rank)
    operands = [along_axis(b, v, axis, x.rank) if v.rank == 1 else v for v in node.tensors()]
    return [i for i in range(x.rank) if i != axis], [widened(b, v) for v in operands]


def _normalized(
    b: GraphBuilder, node: Node, deviation: Value, variance: Value, scale: Value, offset: Value
) -> Value:
    standard = b.div(deviation, b.apply("sqrt", b.add(variance, node.real("epsilon"))))
    return b.convert(b.add(b.mul(standard, scale), offset), node.tensor(0).dtype)


@imports("stablehlo.batch_norm_inference")
def inference(b: GraphBuilder, node: Node) -> Value:
    _, (x, scale, offset, centre, variance) = _operands(b, node, 5)
    return _normalized(b, node, b.sub(x, centre), variance, scale, offset)


@imports("stablehlo.batch_norm_training")
def training(b: GraphBuilder, node: Node) -> Results:
    axes, (x, scale, offset) = _operands(b, node, 3)
    centre = mean(b, x, axes, keep=True)
    deviation = b.sub(x, centre)
    variance = mean(b, b.mul(deviation, deviation), axes, keep=True)
    y = _normalized(b, node, deviation, variance, scale, offset)
    return y, *(b.convert(flatten(b, statistic), y.dtype) for statistic in (centre, variance))


@imports("stablehlo.batch_norm_grad")
def gradient(b: GraphBuilder, node: Node) -> Results:
    axes, (x, scale, centre, variance, incoming) = _operands(b, node, 5)
    inverse = inverse_root(b, variance, node.real("epsilon"))
    standard = b.mul(b.sub(x, centre), inverse)
    weighted = b.mul(incoming, standard)
    explained = b.add(mean(b, incoming, axes, True), b.mul(standard, mean(b, weighted, axes, True)))
    outgoing = b.mul(b.mul(scale, inverse), b.sub(incoming, explained))
    results = outgoing, b.reduce("add", weighted, axes), b.reduce("add", incoming, axes)
    return [b.convert(result, node.tensor(0).dtype) for result in results]
