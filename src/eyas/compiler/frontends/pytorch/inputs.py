"""A program's inputs: their types, the symbols that they bind, and the checks on those."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from eyas.compiler.frontends.pytorch.program import AtenProgram
from eyas.compiler.frontends.pytorch.symbols import Symbols, expression_of
from eyas.compiler.frontends.pytorch.tensors import DTYPES
from eyas.compiler.frontends.signature import DeclaredInput, DeclaredSize
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.complex_numbers import Number, partwise, unpacked
from eyas.compiler.ir import conditions
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.location import Location, NamedLocation, located
from eyas.errors import UnsupportedModelError
from eyas.format.dtypes import DType


def _traced(program: AtenProgram) -> dict[str, Any]:
    """By the caller's names."""
    nodes = program.graph_module.graph.find_nodes(op="placeholder")
    return {program.inputs[n.name]: n.meta["val"] for n in nodes if n.name in program.inputs}


def _place(name: str, at: Location) -> Location:
    return NamedLocation(f"input {name!r}", at)


def declared_inputs(program: AtenProgram, at: Location) -> dict[str, DeclaredInput]:
    """A symbolic integer or float is passed as a tensor of rank 0."""
    names = dict(program.symbol_names)

    def declared(size: Any, fallback: str) -> DeclaredSize:
        expression = expression_of(size)
        if isinstance(expression, int):
            return expression
        return names.setdefault(expression.name, fallback) if expression.is_Symbol else None

    inputs = {}
    for name, traced in _traced(program).items():
        if isinstance(traced, int | float | torch.SymInt | torch.SymFloat):
            is_whole = isinstance(traced, int | torch.SymInt)
            inputs[name] = DeclaredInput(DType.I64 if is_whole else DType.F64, (), _place(name, at))
        elif getattr(traced, "dtype", None) in DTYPES and traced.layout == torch.strided:
            shape = tuple(declared(n, f"{name}_{axis}") for axis, n in enumerate(traced.shape))
            inputs[name] = DeclaredInput(DTYPES[traced.dtype], shape, _place(name, at))
        else:
            cause = "it is not a dense tensor of a supported type"
            raise UnsupportedModelError(located(_place(name, at), cause))
    return inputs


def bind_inputs(
    b: GraphBuilder, program: AtenProgram, symbols: Symbols, given: Mapping[str, Value]
) -> dict[str, Number | Dim]:
    """Learn PyTorch's symbols from the inputs, and check what the program assumes of them."""
    at, traced = b.location, _traced(program)
    for name, value in given.items():
        for theirs, ours in zip(getattr(traced[name], "shape", ()), value.shape, strict=True):
            symbols.learn(theirs, ours)
    items: dict[str, Number | Dim] = {}
    for name, value in given.items():
        b.location = _place(name, at)
        if isinstance(traced[name], int | torch.SymInt):
            size = symbols.dim(expression_of(traced[name]))
            ours = _bound_integer(b, symbols, traced[name], value, name)
            items[name] = _checked(b, symbols, traced[name], ours, "it") if size is None else ours
            if size is not None:
                items[name] = b.same_size(ours, size, "it is {0}, but must be {1}")
        else:
            pairs = enumerate(zip(getattr(traced[name], "shape", ()), value.shape, strict=True))
            shape = [_checked(b, symbols, *pair, f"axis {axis}") for axis, pair in pairs]
            items[name] = partwise(partial(b.reshape, shape=shape), unpacked(b, value))
    b.location = at
    return items


def _bound_integer(b: GraphBuilder, symbols: Symbols, traced: Any, value: Value, name: str) -> Dim:
    low = symbols.ranges.get(str(expression_of(traced)), (None,))[0]
    size = b.bind_size(value, "$" * (low is None or low < 0) + symbols.names.fresh(name))
    symbols.learn(traced, size)
    return size


def _checked(b: GraphBuilder, symbols: Symbols, traced: Any, size: Dim, what: str) -> Dim:
    expression = expression_of(traced)
    if isinstance(expression, int):
        return size
    low, high = symbols.ranges.get(str(expression), (None, None))
    if low is not None:
        b.require(size - low, f"{what} has size {{0}}, but was exported for at least {low}", size)
    if high is not None:
        b.require(high - size, f"{what} has size {{0}}, but was exported for at most {high}", size)
    unknown = [symbol for symbol in expression.free_symbols if symbol.name not in symbols.meanings]
    if len(unknown) == 1:  # A derived `Dim`, such as 2 * n + 1, may be all that tells its root.
        offset, term = expression.as_coeff_Add()
        scale, root = term.as_coeff_Mul()
        if root == unknown[0]:
            symbols.define(root.name, (size - int(offset)) // int(scale))
    expected = symbols.dim(expression)
    if expected is None:
        return size
    message = f"{what} has size {{0}}, but the exported shapes call for {{1}}"
    b.require(conditions.equal(size, expected), message, size, expected)
    return size if unknown else expected
