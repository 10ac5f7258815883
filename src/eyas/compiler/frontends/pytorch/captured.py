"""The ATen graphs that `torch.compile` captures, in which weights and sizes are arguments too."""

import functools
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch

from eyas.compiler.frontends.pytorch.program import AtenProgram
from eyas.compiler.frontends.pytorch.symbols import expression_of, range_of
from eyas.compiler.frontends.pytorch.tensors import as_tensor

type Order = tuple[int, ...]


class CapturedGraph:
    """It is rewritten so that a permuted tensor, say with channels last, crosses as it lies."""

    def __init__(self, graph_module: Any) -> None:
        self.graph_module, graph = graph_module, graph_module.graph
        self._placeholders = list(graph.find_nodes(op="placeholder"))
        self.traced = [node.meta.get("val") for node in self._placeholders]
        # For each argument, the permutation that puts its axes in the order of its memory.
        self.orders = [_memory_order(traced) for traced in self.traced]
        self.finish, outputs = _split_off_views(graph)
        with graph.inserting_before(graph.output_node()):
            permuted = [_permuted(node, _memory_order(node.meta["val"])) for node in outputs]
        graph.output_node().args = (tuple(permuted),)
        self.output_count = len(permuted)
        for node, order in zip(self._placeholders, self.orders, strict=True):
            if order is not None:
                traced, node.meta["val"] = node.meta["val"], node.meta["val"].permute(order)
                with graph.inserting_after(self._placeholders[-1]):
                    restored = graph.call_function(torch.ops.aten.permute.default)
                node.replace_all_uses_with(restored)
                restored.args, restored.meta["val"] = (node, _inverse(order)), traced

    def gains_as_constant(self, position: int) -> bool:
        """A table that is only looked up is neither packed nor folded."""
        node, traced = self._placeholders[position], self.traced[position]
        return (
            isinstance(traced, torch.Tensor)
            and all(isinstance(expression_of(size), int) for size in traced.shape)
            and any(user.target != torch.ops.aten.embedding.default for user in node.users)
        )

    def program(self, weights: Mapping[int, Any]) -> tuple[AtenProgram, list[int]]:
        """With these arguments as constants. It comes with the positions of those that it takes."""
        tensors = (traced for traced in self.traced if isinstance(traced, torch.Tensor))
        sizes = [size for tensor in tensors for size in tensor.shape]
        told = {expression_of(size) for size in sizes}
        passed = [
            position
            for position, traced in enumerate(self.traced)
            if position not in weights
            and isinstance(traced, torch.Tensor | torch.SymInt | torch.SymFloat)
            and not (isinstance(traced, torch.SymInt) and expression_of(traced) in told)
        ]
        symbolic = (n for n in (*self.traced, *sizes) if isinstance(n, torch.SymInt))
        env = next((n.node.shape_env for n in symbolic), None)
        ranges = {str(s): range_of(r) for s, r in env.var_to_range.items()} if env else {}
        names = [node.name for node in self._placeholders]
        program = AtenProgram(
            "<torch.compile>",
            self.graph_module,
            inputs={names[i]: names[i] for i in passed},
            weights={names[i]: in_order(x, self.orders[i]) for i, x in weights.items()},
            outputs=[f"output_{i}" for i in range(self.output_count)],
            ranges=ranges,
        )
        return program, passed


def _split_off_views(graph: Any) -> tuple[Callable[..., list[Any]], list[Any]]:
    """A function from the arguments and the outputs to the graph's results, and those outputs.

    Results that share memory with an argument or with each other are made by PyTorch's own views.
    """
    results, arguments = graph.output_node().args[0], list(graph.find_nodes(op="placeholder"))
    uses = Counter(_owner(source) for source in {*results} if isinstance(source, torch.fx.Node))
    tail = torch.fx.Graph()
    outputs: list[Any] = []
    given, computed = tail.placeholder("arguments"), tail.placeholder("outputs")

    @functools.cache
    def made(node: Any) -> Any:
        owner = _owner(node)
        if node.op == "placeholder":
            return tail.call_function(operator.getitem, (given, arguments.index(node)))
        if owner is not node and (owner.op == "placeholder" or uses[owner] > 1):
            return tail.node_copy(node, made)
        array = tail.call_function(operator.getitem, (computed, len(outputs)))
        outputs.append(node)
        if not isinstance(node.meta["val"], torch.Tensor):
            return tail.call_method("item", (array,))
        tensor, order = tail.call_function(as_tensor, (array,)), _memory_order(node.meta["val"])
        return tensor if order is None else tail.call_method("permute", (tensor, _inverse(order)))

    tail.output(list(torch.fx.node.map_arg(results, made)))
    return torch.fx.GraphModule(torch.nn.Module(), tail).forward, outputs


def _owner(node: Any) -> Any:
    """The node whose memory this one is a view of, or else itself."""
    source = node.args[0] if node.target is operator.getitem else node
    return _owner(source.args[0]) if getattr(source.target, "is_view", False) else node


def in_order(tensor: Any, order: Order | None) -> Any:
    return tensor if order is None else tensor.permute(order)


def _memory_order(traced: Any) -> Order | None:
    """The axes from the longest stride to the shortest, unless they are in that order."""
    if not isinstance(traced, torch.Tensor) or traced.layout != torch.strided:
        return None
    strides = [n if isinstance(n, int) else n.node.hint for n in traced.stride()]
    counted = [n for n, size in zip(strides, traced.shape, strict=True) if expression_of(size) != 1]
    if not all(strides) or counted == sorted(counted, reverse=True):
        return None
    return tuple(sorted(range(traced.ndim), key=lambda axis: -strides[axis]))


def _inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def _permuted(node: Any, order: Order | None) -> Any:
    if order is None:
        return node
    permuted = node.graph.call_function(torch.ops.aten.permute.default, (node, order))
    permuted.meta["val"] = node.meta["val"].permute(order)
    return permuted
