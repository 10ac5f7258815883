"""Random ops. A module has no state, so each call with the same inputs draws the same numbers."""

import numpy as np
import xxhash

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import random_numbers
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType


def _key(b: GraphBuilder, node: Node) -> Value:
    """Nodes without a seed draw independently, and so do the iterations of a loop."""
    seed = repr(node.number("seed")) if node.has("seed") else node.fresh("unseeded")
    key = b.constant(np.uint64(xxhash.xxh64_intdigest(seed.encode())))
    for iteration in node.context.iterations:
        key = random_numbers.random_bits(b, key, b.sizes(iteration))
    return key


def _result(node: Node) -> tuple[Shape, DType]:
    if node.op_type.endswith("Like"):
        shape, dtype = node.input(0).shape, node.dtype("dtype", node.input(0).dtype)
    else:
        shape, dtype = node.integers("shape", least=0), node.dtype("dtype")
    node.expect(dtype.is_float, f"it gives floats, not {dtype}")
    return shape, dtype


@imports("RandomUniform", "RandomUniformLike", since_opset=1)
def uniform(b: GraphBuilder, node: Node) -> Value:
    (shape, dtype), low, high = _result(node), node.number("low"), node.number("high")
    x = random_numbers.uniform(b, _key(b, node), shape, dtype.computed_as)
    return b.convert(b.add(b.mul(x, high - low), low), dtype)


@imports("RandomNormal", "RandomNormalLike", since_opset=1)
def normal(b: GraphBuilder, node: Node) -> Value:
    shape, dtype = _result(node)
    x = random_numbers.normal(b, _key(b, node), shape, dtype.computed_as)
    return b.convert(b.add(b.mul(x, node.number("scale")), node.number("mean")), dtype)


@imports("Bernoulli", since_opset=15)
def bernoulli(b: GraphBuilder, node: Node) -> Value:
    chance = widened(b, node.input(0))
    draws = random_numbers.uniform(b, _key(b, node), chance.shape, chance.dtype)
    return b.convert(b.apply("lt", draws, chance), node.dtype("dtype", node.input(0).dtype))


@imports("Multinomial", since_opset=7)
def multinomial(b: GraphBuilder, node: Node) -> Value:
    count, dtype = node.integer("sample_size", least=0), node.dtype("dtype")
    node.expect(dtype in (DType.I32, DType.I64), f"it gives i32 or i64, not {dtype}")
    draws = random_numbers.categorical(b, _key(b, node), node.input(0, rank=2), count)
    return b.convert(draws, dtype)


@imports("Dropout", since_opset=7)
def dropout(b: GraphBuilder, node: Node) -> Results:
    node.accept("ratio", "seed")
    if not node.has_input(2) or folding.splat_of(node.input(2)) == 0:
        x = node.input(0)
        return x, b.full(x.shape, 1, DType.BOOL if node.version >= 10 else x.dtype)
    x = widened(b, node.input(0))
    ratio = b.convert(node.scalar_input(1) if node.has_input(1) else b.constant(0.5), x.dtype)
    ratio = b.select(node.scalar_input(2), ratio, 0)
    is_kept = b.apply("le", ratio, random_numbers.uniform(b, _key(b, node), x.shape, x.dtype))
    y = b.mul(b.mul(x, b.convert(is_kept, x.dtype)), b.div(1, b.sub(1, ratio)))
    return b.convert(y, node.input(0).dtype), is_kept
