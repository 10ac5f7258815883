"""The functions that a model defines for itself."""

from collections.abc import Iterable

import onnx
from onnx import FunctionProto, NodeProto

from eyas.compiler import limits
from eyas.compiler.frontends.onnx.ordering import subgraphs
from eyas.errors import InvalidModelError


def plain_domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class Functions:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {
            (plain_domain(function.domain), function.name, function.overload): function
            for function in model.functions
        }
        self._inlined_counts: dict[int, int] = {}

    def called_by(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get((plain_domain(node.domain), node.op_type, node.overload))

    def inlined_count(self, nodes: Iterable[NodeProto], around: tuple[object, ...] = ()) -> int:
        """How many nodes there are with subgraphs and calls written out. Refuses too many."""
        limits.check_nesting(len(around))
        count = 0
        for node in nodes:
            count += 1
            for graph in subgraphs(node):
                count += self.inlined_count(graph.node, (*around, graph))
            if function := self.called_by(node):
                if any(function is outer for outer in around):
                    raise InvalidModelError(f"function {function.name!r} calls itself")
                if id(function) not in self._inlined_counts:
                    inner = self.inlined_count(function.node, (*around, function))
                    self._inlined_counts[id(function)] = inner
                count += self._inlined_counts[id(function)]
            limits.check_op_count(count)
        return count
