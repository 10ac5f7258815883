"""Activations, and products with what follows them."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops import convolution
from eyas.compiler.frontends.onnx.ops.linear import gemm
from eyas.compiler.frontends.onnx.ops.named_activations import named_activation
from eyas.compiler.frontends.onnx.registry import imports_extension
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import activations, linear
from eyas.compiler.ir.core import Value


def _biased(b: GraphBuilder, node: Node) -> Value:
    return convolution.add_bias(b, node, 1, node.input(0), axis=-1)


@imports_extension("Gelu", "x")
@imports_extension("BiasGelu", "x bias")
def gelu(b: GraphBuilder, node: Node) -> Value:
    return activations.gelu(b, _biased(b, node))


@imports_extension("FastGelu", "x bias?")
def fast_gelu(b: GraphBuilder, node: Node) -> Value:
    return activations.gelu_tanh(b, _biased(b, node))


@imports_extension("QuickGelu", "x", alpha=1.702)
def quick_gelu(b: GraphBuilder, node: Node) -> Value:
    return activations.swish(b, node.input(0), node.number("alpha"))


@imports_extension(
    "FusedMatMul", "a b", alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0
)
def matmul(b: GraphBuilder, node: Node) -> Value:
    def operand(index: int, name: str) -> Value:
        x = node.input(index, min_rank=1)
        if node.flag(f"transBatch{name}") and x.rank > 2:
            x = b.move_axis(x, 0, -2)
        return linear.transpose_matrices(b, x) if node.flag(f"trans{name}") and x.rank > 1 else x

    y, alpha = linear.matmul(b, operand(0, "A"), operand(1, "B")), node.number("alpha")
    return y if alpha == 1 else b.mul(y, alpha)


@imports_extension(
    "FusedGemm",
    "a b c?",
    alpha=1.0,
    beta=1.0,
    transA=0,
    transB=0,
    activation="Affine",
    activation_alpha=float,
    activation_beta=float,
    activation_gamma=float,
)
def fused_gemm(b: GraphBuilder, node: Node) -> Value:
    name = node.text("activation")
    keys = "activation_alpha", "activation_gamma" if name == "Selu" else "activation_beta"
    numbers = [iter([node.number(key)] if node.has(key) else []) for key in keys]
    return named_activation(b, node, name, numbers)(gemm(b, node))


@imports_extension(
    "FusedConv",
    "x w bias? z?",
    activation="Affine",
    activation_params=list[float],
    auto_pad="NOTSET",
    dilations=list[int],
    group=1,
    kernel_shape=list[int],
    pads=list[int],
    strides=list[int],
)
def fused_conv(b: GraphBuilder, node: Node) -> Value:
    y = convolution.conv(b, node)
    y = b.add(y, node.shaped_input(3, y.shape)) if node.has_input(3) else y
    numbers = iter(node.numbers("activation_params", ()))
    return named_activation(b, node, node.text("activation"), [numbers, numbers])(y)
