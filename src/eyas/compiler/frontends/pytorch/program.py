"""A graph of ATen ops with what its inputs and outputs mean, from either entry point."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from eyas.compiler.cache.digests import digest
from eyas.compiler.frontends.pytorch.tensors import DTYPES, as_array, view_key
from eyas.compiler.ir.attributes import Dense


@dataclass(frozen=True)
class AtenProgram:
    """Placeholders are named by their nodes' names. One in no table is a literal or a size."""

    name: str
    graph_module: Any
    # What the caller calls each placeholder that it passes.
    inputs: Mapping[str, str]
    weights: Mapping[str, Any]
    # For each of the graph's results, its name, or None if the caller does not get it.
    outputs: Sequence[str | None]
    # The full names of the weights that become state if the program writes to them.
    buffers: Mapping[str, str] = field(default_factory=dict)
    # The placeholder that each of these results, by position, is the new content of.
    writes: Mapping[int, str] = field(default_factory=dict)
    # The next three go by the names of PyTorch's symbols, or by expressions over them.
    symbol_names: Mapping[str, str] = field(default_factory=dict)
    ranges: Mapping[str, tuple[int | None, int | None]] = field(default_factory=dict)
    # Conditions on the inputs' sizes that tracing relied on, as Python over `input_paths`.
    guards: Sequence[str] = ()
    input_paths: Mapping[str, str] = field(default_factory=dict)

    def digest(self) -> str:
        graphs = [
            [_described(node) for node in graph.nodes] for graph in graphs_in(self.graph_module)
        ]
        contents: dict[object, object] = {}
        for tensor in self.weights.values():
            if has_data(tensor) and view_key(tensor) not in contents:
                dense = Dense(as_array(tensor))
                contents[view_key(tensor)] = len(contents), dense.compact.shape, dense.digest
        weights = {n: has_data(t) and contents[view_key(t)] for n, t in self.weights.items()}
        plain = {**vars(self), "graph_module": graphs, "weights": weights}
        return digest(str(torch.__version__), plain)


def has_data(tensor: Any) -> bool:
    """Whether `as_array` can read it."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and tensor.dtype in DTYPES
        and not tensor.is_meta
    )


def graphs_in(graph_module: Any) -> Iterator[Any]:
    """Its own graph, and then those of its branches and loop bodies."""
    return (m.graph for m in graph_module.modules() if isinstance(m, torch.fx.GraphModule))


def _described(node: Any) -> tuple[object, ...]:
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor):
        value = value.dtype, value.shape, value.layout == torch.strided and value.stride()
    call = node.op, node.name, str(node.target), repr(node.args), repr(node.kwargs)
    return *call, repr(value), node.meta.get("stack_trace")
