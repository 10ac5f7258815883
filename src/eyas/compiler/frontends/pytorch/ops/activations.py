"""Activation functions."""

from collections.abc import Callable
from typing import Final

from eyas.compiler.frontends.pytorch.node import Item, Node
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import activations, arithmetic
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

_PLAIN: Final[dict[str, Callable[[GraphBuilder, Value], Value]]] = {
    "relu": activations.relu,
    "relu6": lambda b, x: arithmetic.clamp(b, x, 0, 6),
    "silu": activations.swish,
    "mish": activations.mish,
    "hardswish": activations.hard_swish,
    "hardsigmoid": lambda b, x: activations.hard_sigmoid(b, x, 1 / 6, 0.5),
}


@imports(*_PLAIN)
def plain(b: GraphBuilder, node: Node, x: Value) -> Value:
    return _PLAIN[node.name](b, x)


@imports("gelu")
def gelu(b: GraphBuilder, node: Node, x: Value, approximate: str) -> Value:
    return activations.gelu_tanh(b, x) if approximate == "tanh" else activations.gelu(b, x)


@imports("leaky_relu")
def leaky_relu(b: GraphBuilder, node: Node, x: Value, slope: Item) -> Value:
    return activations.leaky_relu(b, *node.operands(x, slope))


@imports("elu")
def elu(b: GraphBuilder, node: Node, x: Value, alpha: float, scale: float, inner: float) -> Value:
    return activations.elu(b, x, alpha, scale, inner)


def refuse_dropping(node: Node, chance: float) -> None:
    if chance:
        raise node.unsupported("dropout in training mode is not supported", "call `model.eval()`")


@imports("dropout")
def dropout(b: GraphBuilder, node: Node, x: Value, chance: float, train: bool) -> Value:
    refuse_dropping(node, chance * train)
    return x


@imports("native_dropout")
def dropout_and_mask(
    b: GraphBuilder, node: Node, x: Value, chance: float, train: bool | None
) -> list[Value]:
    return [dropout(b, node, x, chance, train is not False), b.full(x.shape, 1, DType.BOOL)]
