"""Ops that are imported through the functions by which the standard defines them."""

from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder

# Each with the first opset that has it.
_DEFINED_BY_FUNCTION: Final = {
    "BlackmanWindow": 17,
    "CausalConvWithState": 27,
    "GeGLU": 29,
    "GroupedMatMul": 29,
    "HammingWindow": 17,
    "HannWindow": 17,
    "LinearAttention": 27,
    "NegativeLogLikelihoodLoss": 12,
    "Pack": 29,
    "RotaryEmbedding": 23,
    "SequenceMap": 17,
    "SoftmaxCrossEntropyLoss": 12,
    "SwiGLU": 28,
    "Unpack": 29,
}


def standard_body(b: GraphBuilder, node: Node) -> Results:
    return node.context.inline_standard_body(node)


for _op_type, _since_opset in _DEFINED_BY_FUNCTION.items():
    imports(_op_type, since_opset=_since_opset)(standard_body)
imports("FlexAttention", since_opset=1, domain="ai.onnx.preview")(standard_body)
