"""The activations that an attribute can name."""

from collections.abc import Callable, Iterator, Sequence
from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import activations, arithmetic
from eyas.compiler.ir.core import Value

# Each function, and the defaults of the numbers that it takes.
_ACTIVATIONS: Final[dict[str, tuple[Callable[..., Value], tuple[float, ...]]]] = {
    "affine": (lambda b, x, alpha, beta: b.add(b.mul(x, alpha), beta), (1, 0)),
    "clip": (arithmetic.clamp, (-float("inf"), float("inf"))),
    "elu": (activations.elu, (1,)),
    "hardsigmoid": (activations.hard_sigmoid, (0.2, 0.5)),
    "leakyrelu": (activations.leaky_relu, (0.01,)),
    "relu": (activations.relu, ()),
    "scaledtanh": (lambda b, x, alpha, beta: b.mul(b.apply("tanh", b.mul(x, beta)), alpha), (1, 1)),
    "selu": (activations.elu, (1.67326324, 1.05070098)),
    "sigmoid": (lambda b, x: b.apply("logistic", x), ()),
    "softplus": (activations.softplus, ()),
    "softsign": (activations.softsign, ()),
    "tanh": (lambda b, x: b.apply("tanh", x), ()),
    "thresholdedrelu": (lambda b, x, alpha: b.select(b.apply("le", alpha, x), x, 0), (1,)),
}


def named_activation(
    b: GraphBuilder, node: Node, name: str, numbers: Sequence[Iterator[float]]
) -> Callable[[Value], Value]:
    """The function takes its first number from the first of `numbers`, and so on."""
    if name.lower() not in _ACTIVATIONS:
        raise node.unsupported(f"the activation {name!r} is not supported")
    function, defaults = _ACTIVATIONS[name.lower()]
    arguments = [next(numbers[i], default) for i, default in enumerate(defaults)]
    return lambda x: function(b, x, *arguments)
