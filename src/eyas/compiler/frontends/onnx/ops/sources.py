"""Ops that make a tensor from attributes or from a few numbers."""

import numpy as np

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.indexing import positions
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


@imports("Constant", since_opset=1)
def constant(b: GraphBuilder, node: Node) -> Value:
    node.expect(len(node.attributes) == 1, "it must have exactly one attribute, for its value")
    (name,) = node.attributes
    if name in ("value", "sparse_value"):
        return b.constant(node.tensor(name))
    if name in ("value_int", "value_ints"):
        integers = node.integer(name) if name == "value_int" else node.integers(name)
        return b.constant(np.array(integers, np.int64))
    if name in ("value_float", "value_floats"):
        numbers = node.number(name) if name == "value_float" else node.numbers(name)
        return b.constant(np.array(numbers, np.float32))
    raise node.unsupported("string tensors are not supported")


@imports("ConstantOfShape", since_opset=9)
def constant_of_shape(b: GraphBuilder, node: Node) -> Value:
    value = node.tensor("value") if node.has("value") else np.zeros((), np.float32)
    node.expect(value.size == 1, f"attribute 'value' must have one element, not {value.size}")
    return b.broadcast_to(b.constant(value.reshape(())), node.sizes(0))


@imports("EyeLike", since_opset=9)
def eye_like(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, rank=2)
    diagonal = b.sub(b.iota(x.shape, 1), b.iota(x.shape, 0))
    return b.convert(b.apply("eq", diagonal, node.integer("k")), node.dtype("dtype", x.dtype))


@imports("Range", since_opset=11)
def range_(b: GraphBuilder, node: Node) -> Value:
    node.accept("stash_type")  # Narrow floats are always computed in f32.
    dtype = node.input(0).dtype
    wide = dtype.computed_as if dtype.is_float else DType.I64
    start, limit, step = (b.convert(node.scalar_input(i), wide) for i in range(3))
    known_step = folding.splat_of(step)
    node.expect(known_step != 0, "the step must not be 0")
    distance = b.sub(limit, start)
    if dtype.is_float:
        exact = b.div(b.convert(distance, DType.F64), b.convert(step, DType.F64))
        count = node.bind(b.maximum(b.apply("ceil", exact), 0))
    elif isinstance(known_step, int) and (known := folding.sizes_of(distance)) is not None:
        forwards = known.item() if known_step > 0 else -known.item()
        count = dims.maximum(dims.ceildiv(forwards, abs(known_step)), 0)
    else:
        towards_zero = b.maximum(b.minimum(step, 1), -1)
        count = node.bind(b.maximum(b.div(b.add(distance, b.sub(step, towards_zero)), step), 0))
    values = b.convert(positions(b, count), wide)
    values = values if known_step == 1 else b.mul(values, step)
    return b.convert(values if folding.splat_of(start) == 0 else b.add(values, start), dtype)
