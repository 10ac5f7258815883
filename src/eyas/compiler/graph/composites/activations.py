"""Activation functions."""

import math

from eyas.compiler.graph.builder import GraphBuilder, Operand
from eyas.compiler.graph.composites.arithmetic import clamp
from eyas.compiler.graph.composites.precision import computed_wide
from eyas.compiler.ir.core import Value


def relu(b: GraphBuilder, x: Value) -> Value:
    return b.maximum(x, 0)


def leaky_relu(b: GraphBuilder, x: Value, slope: Operand) -> Value:
    return b.select(b.apply("lt", x, 0), b.mul(x, slope), x)


@computed_wide
def elu(b: GraphBuilder, x: Value, alpha: float, scale: float = 1, input_scale: float = 1) -> Value:
    """scale * (x if x > 0 else alpha * (exp(x * input_scale) - 1)), which covers SELU and CELU."""
    tail = b.apply("expm1", x if input_scale == 1 else b.mul(x, input_scale))
    y = b.select(b.apply("lt", 0, x), x, tail if alpha == 1 else b.mul(tail, alpha))
    return y if scale == 1 else b.mul(y, scale)


def gelu(b: GraphBuilder, x: Value) -> Value:
    return b.apply("gelu", x)


@computed_wide
def gelu_tanh(b: GraphBuilder, x: Value) -> Value:
    slope = math.sqrt(2 / math.pi)
    inner = b.mul(x, b.add(b.mul(b.mul(x, x), 0.044715 * slope), slope))
    return b.mul(b.mul(x, 0.5), b.add(1, b.apply("tanh", inner)))


@computed_wide
def swish(b: GraphBuilder, x: Value, alpha: float = 1) -> Value:
    return b.mul(x, b.apply("logistic", x if alpha == 1 else b.mul(x, alpha)))


@computed_wide
def hard_sigmoid(b: GraphBuilder, x: Value, slope: float, offset: float) -> Value:
    return clamp(b, b.add(b.mul(x, slope), offset), 0, 1)


@computed_wide
def hard_swish(b: GraphBuilder, x: Value) -> Value:
    return b.mul(x, hard_sigmoid(b, x, 1 / 6, 0.5))


@computed_wide
def softplus(b: GraphBuilder, x: Value) -> Value:
    decay = b.apply("exp", b.apply("neg", b.apply("abs", x)))
    return b.add(b.maximum(x, 0), b.apply("log1p", decay))


@computed_wide
def softsign(b: GraphBuilder, x: Value) -> Value:
    return b.div(x, b.add(b.apply("abs", x), 1))


@computed_wide
def mish(b: GraphBuilder, x: Value) -> Value:
    return b.mul(x, b.apply("tanh", softplus(b, x)))
