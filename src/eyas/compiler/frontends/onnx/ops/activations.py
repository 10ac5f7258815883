"""Activation functions."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import activations
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


@imports("Relu", since_opset=6)
def relu(b: GraphBuilder, node: Node) -> Value:
    return activations.relu(b, node.input(0))


@imports("LeakyRelu", since_opset=6)
def leaky_relu(b: GraphBuilder, node: Node) -> Value:
    return activations.leaky_relu(b, node.input(0), node.number("alpha"))


@imports("PRelu", since_opset=7)
def parametric_relu(b: GraphBuilder, node: Node) -> Value:
    return activations.leaky_relu(b, node.input(0), node.input(1))


@imports("ThresholdedRelu", since_opset=10)
def thresholded_relu(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    return b.select(b.apply("lt", node.number("alpha"), x), x, 0)


@imports("Elu", since_opset=6)
def elu(b: GraphBuilder, node: Node) -> Value:
    return activations.elu(b, node.input(0), node.number("alpha"))


@imports("Selu", since_opset=6)
def selu(b: GraphBuilder, node: Node) -> Value:
    return activations.elu(b, node.input(0), node.number("alpha"), scale=node.number("gamma"))


@imports("Celu", since_opset=12)
def celu(b: GraphBuilder, node: Node) -> Value:
    alpha = node.number("alpha")
    node.expect(alpha != 0, "attribute 'alpha' must not be 0")
    return activations.elu(b, node.input(0), alpha, input_scale=1 / alpha)


@imports("Gelu", since_opset=20)
def gelu(b: GraphBuilder, node: Node) -> Value:
    exact = node.choice("approximate", "none", "tanh") == "none"
    return (activations.gelu if exact else activations.gelu_tanh)(b, node.input(0))


@imports("Swish", since_opset=24)
def swish(b: GraphBuilder, node: Node) -> Value:
    return activations.swish(b, node.input(0), node.number("alpha"))


@imports("HardSigmoid", since_opset=6)
def hard_sigmoid(b: GraphBuilder, node: Node) -> Value:
    return activations.hard_sigmoid(b, node.input(0), node.number("alpha"), node.number("beta"))


@imports("HardSwish", since_opset=14)
def hard_swish(b: GraphBuilder, node: Node) -> Value:
    return activations.hard_swish(b, node.input(0))


@imports("Softplus", since_opset=1)
def softplus(b: GraphBuilder, node: Node) -> Value:
    return activations.softplus(b, node.input(0))


@imports("Softsign", since_opset=1)
def softsign(b: GraphBuilder, node: Node) -> Value:
    return activations.softsign(b, node.input(0))


@imports("Mish", since_opset=18)
def mish(b: GraphBuilder, node: Node) -> Value:
    return activations.mish(b, node.input(0))


@imports("Shrink", since_opset=9)
def shrink(b: GraphBuilder, node: Node) -> Value:
    source, threshold, bias = node.input(0), node.number("lambd"), node.number("bias")
    x = source if source.dtype.is_float else b.convert(source, DType.F64)
    upper = b.select(b.apply("lt", threshold, x), b.sub(x, bias), 0)
    return b.convert(b.select(b.apply("lt", x, -threshold), b.add(x, bias), upper), source.dtype)
