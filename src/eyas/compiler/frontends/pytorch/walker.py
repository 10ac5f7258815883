"""Imports the nodes of a graph, one by one."""

import operator
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Final

import torch

from eyas.compiler.frontends.pytorch import mutation
from eyas.compiler.frontends.pytorch import ops as _registered  # noqa: F401
from eyas.compiler.frontends.pytorch.node import Node
from eyas.compiler.frontends.pytorch.program import graphs_in, has_data
from eyas.compiler.frontends.pytorch.registry import (
    COMPLEX_IMPORTERS,
    IMPORTERS,
    is_imported,
    op_name,
)
from eyas.compiler.frontends.pytorch.symbols import Symbols
from eyas.compiler.frontends.pytorch.tensors import DTYPES, as_array, view_key
from eyas.compiler.frontends.specialization import not_known_error
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.graph.composites.complex_numbers import Complex, Number
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Expr
from eyas.compiler.ir.location import FileLocation, Location, NamedLocation, located
from eyas.errors import UnsupportedModelError

_FRAME: Final = re.compile(r'File "([^"\n]+)", line (\d+)')
_TORCH_FOLDER: Final = os.path.dirname(torch.__file__) + os.sep


def _importer_name(node: Any) -> str:
    name = op_name(node.target)
    # An autocast region that is on changes the types of the ops in it, until PyTorch inlines it.
    if name == "higher_order::wrap_with_autocast" and node.args[2]:
        return "autocast"
    # In training mode it writes to its statistics, which its schema does not say.
    if name == "batch_norm" and node.args[5] and node.args[3] is not None:
        return "batch_norm in training"
    return name if is_imported(name) else mutation.functional_name(node) or name


def unsupported_nodes(graph_module: Any) -> list[Any]:
    calls = (n for graph in graphs_in(graph_module) for n in graph.nodes if n.op.startswith("call"))
    return [node for node in calls if not is_imported(_importer_name(node))]


def location_of(node: Any, outer: Location) -> Location:
    frame = _innermost_frame(node.meta.get("stack_trace") or "")
    return NamedLocation(f"node {node.name!r} ({op_name(node.target)})", frame or outer)


@lru_cache(maxsize=1024)
def _innermost_frame(stack_trace: str) -> FileLocation | None:
    """In the user's code, unless all frames are in PyTorch's."""
    frames = _FRAME.findall(stack_trace)
    frames = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return FileLocation(frames[-1][0], int(frames[-1][1]), 1) if frames else None


class Walker:
    def __init__(self, b: GraphBuilder, symbols: Symbols, input_names: Mapping[Value, str]) -> None:
        self.b, self.symbols = b, symbols
        self._input_names = input_names
        self._main_block = b.block
        self._weights: dict[object, Number] = {}

    def weight(self, tensor: Any, name: str) -> Number:
        """Tied weights give one constant."""
        if not has_data(tensor):
            cause = f"{name!r} is not a plain dense tensor with data, of a supported type"
            raise UnsupportedModelError(located(self.b.location, cause))
        known = self._weights if self.b.block is self._main_block else {}
        if (key := view_key(tensor)) not in known:
            array, constant = as_array(tensor), self.b.constant
            is_pair = tensor.is_complex()
            known[key] = (
                Complex(constant(array.real), constant(array.imag)) if is_pair else constant(array)
            )
        return known[key]

    def not_known(self, unknown: Value | Dim, what: str) -> UnsupportedModelError:
        earlier = [op for block in {self._main_block: 0, self.b.block: 0} for op in block]
        return not_known_error(unknown, what, self.b.location, earlier, self._input_names)

    def call(self, graph_module: Any, arguments: Sequence[Any]) -> list[Any]:
        """Import a branch or a body in place."""
        graph = graph_module.graph
        values = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        self.run(graph_module, values)
        results = _looked_up(graph.output_node().args[0], values)
        return list(results) if isinstance(results, tuple | list) else [results]

    def run(self, graph_module: Any, values: dict[Any, Any]) -> None:
        """Give each node its value. A tensor that was written to ends with its last content."""
        outer = self.b.location
        for fx in graph_module.graph.nodes:
            if fx.op == "get_attr":
                found = operator.attrgetter(fx.target)(graph_module)
                is_tensor = isinstance(found, torch.Tensor)
                values[fx] = self.weight(found, fx.target) if is_tensor else found
            elif fx.op == "call_function":
                self.b.location = location_of(fx, outer)
                values[mutation.base_of(fx)] = self._import(fx, values)
        self.b.location = outer

    def _import(self, fx: Any, values: Mapping[Any, Any]) -> Any:
        node = Node(self, fx, _importer_name(fx))
        table = IMPORTERS
        for traced in _tensors_in([node.traced, *(n.meta.get("val") for n in fx.all_input_nodes)]):
            if traced.dtype not in DTYPES or traced.layout != torch.strided:
                kind = traced.dtype if traced.layout == torch.strided else traced.layout
                raise node.unsupported(f"tensors of {kind} are not supported")
            table = COMPLEX_IMPORTERS if traced.is_complex() else table
        if node.name not in table:
            kind = "real" if table is IMPORTERS else "complex"
            raise node.unsupported(f"this op is not supported on {kind} tensors")
        arguments = _looked_up(_arguments(fx, node.unsupported), values)
        return self._conformed(table[node.name](self.b, node, *arguments), node.traced)

    def _conformed(self, result: Any, traced: Any) -> Any:
        if isinstance(traced, tuple | list) and isinstance(result, tuple | list):
            return [self._conformed(*pair) for pair in zip(result, traced, strict=True)]
        if isinstance(traced, torch.SymInt) and isinstance(result, int | Expr):
            self.symbols.learn(traced, result)
        if isinstance(traced, torch.Tensor) and isinstance(result, Value | Complex):
            for theirs, ours in zip(traced.shape, result.shape, strict=True):
                self.symbols.learn(theirs, ours)
            return complex_numbers.convert(self.b, result, DTYPES[traced.dtype])
        return result


def value_of(fx: Any, values: Mapping[Any, Any]) -> Any:
    return values[mutation.base_of(fx)]


def _looked_up(arguments: Any, values: Mapping[Any, Any]) -> Any:
    return torch.fx.node.map_arg(arguments, lambda fx: value_of(fx, values))


def _arguments(fx: Any, refusal: Callable[[str], Exception]) -> list[Any]:
    schema = getattr(fx.target, "_schema", None)
    if schema is None:
        if fx.kwargs:
            raise refusal(f"the argument {min(fx.kwargs)!r} is not supported")
        return list(fx.args)
    rest = schema.arguments[len(fx.args) :]
    given = [*fx.args, *(fx.kwargs.get(argument.name, argument.default_value) for argument in rest)]
    # One integer may stand for a list of a declared length.
    pairs = zip(given, schema.arguments, strict=True)
    return [[x] if declared.N and isinstance(x, int) else x for x, declared in pairs]


def _tensors_in(traced: Any) -> Iterator[Any]:
    if isinstance(traced, torch.Tensor):
        yield traced
    elif isinstance(traced, tuple | list):
        for item in traced:
            yield from _tensors_in(item)
