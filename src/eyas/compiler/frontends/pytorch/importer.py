"""From a graph of ATen ops to a module of graph IR."""

from collections.abc import Mapping
from typing import Any

import torch

from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.pytorch import assumptions, mutation
from eyas.compiler.frontends.pytorch.inputs import bind_inputs, declared_inputs
from eyas.compiler.frontends.pytorch.program import AtenProgram
from eyas.compiler.frontends.pytorch.registry import op_name
from eyas.compiler.frontends.pytorch.symbols import Symbols, expression_of
from eyas.compiler.frontends.pytorch.tensors import as_array
from eyas.compiler.frontends.pytorch.walker import Walker, location_of, unsupported_nodes, value_of
from eyas.compiler.frontends.signature import resolve_signature
from eyas.compiler.graph import state
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.complex_numbers import Complex, packed
from eyas.compiler.ir.builtin import Function, Module, Return
from eyas.compiler.ir.core import Block, Builder, Value
from eyas.compiler.ir.location import UNKNOWN, Location, NamedLocation, located
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.errors import InvalidModelError, UnsupportedModelError, near_names
from eyas.format.dtypes import DType


def import_program(program: AtenProgram, options: ImportOptions) -> Module:
    at, graph = NamedLocation(program.name), program.graph_module.graph
    refuse_unsupported_ops(program)
    metadata = {"producer_name": "pytorch", "producer_version": str(torch.__version__)}
    attributes = {"metadata": metadata, "source_hash": program.digest()}
    module = Module(attributes=attributes, regions=[Block()], location=at)

    symbols = Symbols(program)
    declared = declared_inputs(program, at)
    signature = resolve_signature(declared, {}, options, symbols.names, at)
    b = GraphBuilder(Block(signature.arguments.values()), location=at)
    arguments = dict(zip(signature.arguments, b.block.arguments, strict=True))
    walker = Walker(b, symbols, {value: name for name, value in arguments.items()})

    written = _written(program, at)
    values: dict[Any, Any] = {}
    for node in written:
        name, initial = program.buffers[node.name], program.weights[node.name]
        first = walker.weight(initial, name)
        if isinstance(first, Complex):
            raise UnsupportedModelError(located(at, f"it writes to {name!r}, which is complex"))
        state.declare_state(module, name, as_array(initial))
        values[node] = state.load_state(b, name, first.tensor)
    given = {n: arguments.get(n) or b.constant(signature.constants[n]) for n in declared}
    inputs = bind_inputs(b, program, symbols, given)
    assumptions.check_guards(b, program, inputs)
    for node in graph.find_nodes(op="placeholder"):
        if node.name in program.inputs:
            values[node] = inputs[program.inputs[node.name]]
        elif node.name not in program.weights:
            traced = node.meta.get("val")
            is_size = isinstance(traced, torch.SymInt)
            values[node] = symbols.dim(expression_of(traced)) if is_size else traced
        elif node not in written and node.users:
            name = program.buffers.get(node.name, node.name)
            values[node] = walker.weight(program.weights[node.name], name)
    loaded = {node: values[node] for node in written}

    walker.run(program.graph_module, values)
    assumptions.drop_bounds_that_exclude_unit_sizes(b.block)
    results = _results(b, program, options, values)
    updates = {
        program.buffers[node.name]: b.reshape(value_of(source, values), loaded[node].shape)
        for node, source in written.items()
    }
    state.update_state(b, updates)
    b.create(Return, list(results.values()))
    Builder(module.body, location=at).create(
        Function,
        regions=[b.block],
        sym_name="main",
        input_names=tuple(arguments),
        output_names=tuple(results),
    )
    remove_dead_ops(module)
    return module


def refuse_unsupported_ops(program: AtenProgram) -> None:
    """List them all, so that the user learns of them at once."""
    users: dict[str, list[Any]] = {}
    for node in unsupported_nodes(program.graph_module):
        users.setdefault(op_name(node.target), []).append(node)
    if users:
        lines = [
            f"\n  {name}: {location_of(first, UNKNOWN)}" + f" and {len(others)} more" * bool(others)
            for name, (first, *others) in sorted(users.items())
        ]
        raise UnsupportedModelError(f"{program.name}: these ops are not supported:{''.join(lines)}")


def _written(program: AtenProgram, at: Location) -> dict[Any, Any]:
    """Each placeholder that the program writes to, and the node that has its last content."""
    graph = program.graph_module.graph
    placeholders = {node.name: node for node in graph.find_nodes(op="placeholder")}
    results = graph.output_node().args[0]
    written = {placeholders[name]: results[position] for position, name in program.writes.items()}
    for node in graph.nodes:
        if mutation.functional_name(node) and (base := mutation.base_of(node)).op == "placeholder":
            written[base] = base
    for node in written:
        if node.name not in program.buffers:
            cause = f"it writes to its input {program.inputs[node.name]!r}"
            remedy = "return the new value, or make the tensor a buffer of the module"
            raise UnsupportedModelError(located(at, cause, remedy))
    return written


def _results(
    b: GraphBuilder, program: AtenProgram, options: ImportOptions, values: Mapping[Any, Any]
) -> dict[str, Value]:
    graph = program.graph_module.graph
    pairs = zip(program.outputs, graph.output_node().args[0], strict=True)
    own: dict[str, Any] = {}
    for name, source in pairs:
        if name is not None and source is not None:
            while name in own:
                name += "_"
            own[name] = source
    if isinstance(options.outputs, str):
        raise InvalidModelError(f"outputs= takes a list of names, such as [{options.outputs!r}]")
    known = {node.name: node for node in graph.nodes if mutation.base_of(node) in values} | own
    results = {}
    for name in own if options.outputs is None else options.outputs:
        if name not in known:
            cause = f"outputs= names {name!r}, which is neither an output nor a node"
            raise InvalidModelError(located(b.location, cause + near_names(name, known)))
        results[name] = _result(b, name, known[name], values)
    return results


def _result(b: GraphBuilder, name: str, source: Any, values: Mapping[Any, Any]) -> Value:
    """A number comes back as a tensor of rank 0."""
    is_node = isinstance(source, torch.fx.Node)
    item, traced = (value_of(source, values), source.meta.get("val")) if is_node else (source,) * 2
    if isinstance(item, Value | Complex):
        return packed(b, item)
    for kinds, dtype in (
        (bool | torch.SymBool, DType.BOOL),
        (int | torch.SymInt, DType.I64),
        (float | torch.SymFloat, DType.F64),
    ):
        if isinstance(traced, kinds):
            return b.scalar(item, dtype)
    raise UnsupportedModelError(located(b.location, f"the output {name!r} is not a tensor"))
