"""Ops that dequantise their inputs, compute in f32, and quantise the result."""

from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops import pooling, shapes
from eyas.compiler.frontends.onnx.ops.quantization import dequantize, quantize
from eyas.compiler.frontends.onnx.registry import imports_extension
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import (
    activations,
    normalization,
    quantization,
    reductions,
    windows,
)
from eyas.compiler.ir.core import Value

_UNARY: Final = "x x_scale x_zero_point? y_scale y_zero_point?"
_BINARY: Final = "a a_scale a_zero_point? b b_scale b_zero_point? c_scale c_zero_point?"

imports_extension("QuantizeLinear", "x scale zero_point?", axis=1)(quantize)
imports_extension("DequantizeLinear", "x scale zero_point?", axis=1)(dequantize)


def _zero_point(node: Node, index: int) -> Value | None:
    return node.scalar_input(index) if node.has_input(index) else None


def _floats(b: GraphBuilder, node: Node, index: int = 0) -> Value:
    """The input `index`, which its scale and its zero point follow."""
    parts = node.input(index), node.scalar_input(index + 1), _zero_point(node, index + 2)
    return quantization.dequantize(b, quantization.Quantized(*parts))


def _integers(b: GraphBuilder, node: Node, y: Value, scale_index: int = 3) -> Value:
    zero_point = _zero_point(node, scale_index + 1)
    dtype = (zero_point or node.input(0)).dtype
    return quantization.to_integers(b, b.div(y, node.scalar_input(scale_index)), zero_point, dtype)


@imports_extension("QLinearAdd", _BINARY)
def add(b: GraphBuilder, node: Node) -> Value:
    return _integers(b, node, b.add(_floats(b, node), _floats(b, node, 3)), 6)


@imports_extension("QLinearMul", _BINARY)
def mul(b: GraphBuilder, node: Node) -> Value:
    return _integers(b, node, b.mul(_floats(b, node), _floats(b, node, 3)), 6)


@imports_extension(
    "QLinearWhere", "condition x x_scale x_zero_point y y_scale y_zero_point z_scale z_zero_point"
)
def where(b: GraphBuilder, node: Node) -> Value:
    return _integers(b, node, b.select(node.input(0), _floats(b, node, 1), _floats(b, node, 4)), 7)


@imports_extension("QLinearSigmoid", _UNARY)
def sigmoid(b: GraphBuilder, node: Node) -> Value:
    return _integers(b, node, b.apply("logistic", _floats(b, node)))


@imports_extension("QLinearLeakyRelu", _UNARY, alpha=0.01)
def leaky_relu(b: GraphBuilder, node: Node) -> Value:
    return _integers(b, node, activations.leaky_relu(b, _floats(b, node), node.number("alpha")))


@imports_extension("QLinearSoftmax", _UNARY, axis=-1, opset=int)
def softmax(b: GraphBuilder, node: Node) -> Value:
    x = _floats(b, node)
    axis = node.axis(x.rank)
    axes = range(axis, axis + 1 if node.integer("opset") >= 13 else x.rank)
    return _integers(b, node, normalization.softmax(b, x, axes))


@imports_extension("QLinearConcat", "y_scale y_zero_point inputs*", axis=int)
def concat(b: GraphBuilder, node: Node) -> Value:
    count = len(node.inputs)
    node.expect(count % 3 == 2, "each tensor needs a scale and a zero point")
    pieces = [_integers(b, node, _floats(b, node, index), 0) for index in range(2, count, 3)]
    return shapes.joined(b, node, pieces)


@imports_extension("QLinearGlobalAveragePool", _UNARY, channels_last=0)
def global_average_pool(b: GraphBuilder, node: Node) -> Value:
    rank = node.input(0, min_rank=3).rank
    axes = range(1, rank - 1) if node.flag("channels_last") else range(2, rank)
    return _integers(b, node, reductions.mean(b, _floats(b, node), axes, keep=True))


@imports_extension(
    "QLinearAveragePool",
    _UNARY,
    auto_pad="NOTSET",
    ceil_mode=0,
    channels_last=0,
    count_include_pad=0,
    kernel_shape=list[int],
    pads=list[int],
    strides=list[int],
)
def average_pool(b: GraphBuilder, node: Node) -> Value:
    node.input(0, min_rank=3)
    x, is_last = _floats(b, node), node.flag("channels_last")
    y = pooling.averaged(b, node, windows.channels_first(b, x) if is_last else x)
    return _integers(b, node, windows.channels_last(b, y) if is_last else y)
