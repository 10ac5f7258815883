"""From an ONNX model to a module of graph IR."""

import os

import onnx

from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.onnx.computed_sizes import ComputedSizes
from eyas.compiler.frontends.onnx.files import ModelFile, read_model
from eyas.compiler.frontends.onnx.ordering import needed_nodes
from eyas.compiler.frontends.onnx.registry import NEWEST_OPSET
from eyas.compiler.frontends.onnx.scope import Scope
from eyas.compiler.frontends.onnx.sequences import Item
from eyas.compiler.frontends.onnx.signature import build_signature
from eyas.compiler.frontends.onnx.tensors import initializer_readers
from eyas.compiler.frontends.onnx.walker import Walker, opset_versions
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.builtin import Function, Module, Return
from eyas.compiler.ir.core import Block, Builder, Value
from eyas.compiler.ir.location import Location, NamedLocation, located
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.compiler.limits import LimitError
from eyas.errors import InvalidModelError, UnsupportedModelError


def import_onnx(
    source: str | os.PathLike[str] | onnx.ModelProto, options: ImportOptions | None = None
) -> Module:
    """A module with one function, `main`. The source is a proto, or an .onnx or .onnxtxt file."""
    model = read_model(source)
    location = NamedLocation(model.name)
    attributes = {"metadata": _metadata(model.proto), "source_hash": model.digest}
    module = Module(attributes=attributes, regions=[Block()], location=location)
    b, sizes = Builder(module.body, location=location), ComputedSizes()
    try:
        sizes.settle(lambda: _import_graph(b, model, options or ImportOptions(), sizes))
    except LimitError as error:
        raise UnsupportedModelError(located(location, str(error))) from None
    remove_dead_ops(module)
    return module


def _import_graph(
    outer: Builder, model: ModelFile, options: ImportOptions, sizes: ComputedSizes
) -> None:
    graph, at = model.proto.graph, outer.location
    scope = Scope(_opsets(model.proto, at), at)
    initializers = initializer_readers(graph, model, at)
    # Before IR version 4 every initialiser had to be listed as an input.
    overridable = model.proto.ir_version >= 4
    declared = [info for info in graph.input if overridable or info.name not in initializers]
    outputs = _output_names(graph, options, at)
    nodes = needed_nodes(graph.node, {*initializers, *(i.name for i in declared)}, outputs, at)

    symbol_names = SymbolNames()
    signature = build_signature(declared, initializers, options, symbol_names, at)
    b = GraphBuilder(Block(signature.arguments.values()), location=at)
    arguments = dict(zip(signature.arguments, b.block.arguments, strict=True))
    constants = {name: b.constant(array) for name, array in signature.constants.items()}
    scope.values.update({**initializers, **arguments, **constants})

    input_names = {value: name for name, value in arguments.items()}
    walker = Walker(b, model, symbol_names, input_names, nodes, sizes)
    walker.refuse_unsupported_ops(nodes, scope)
    walker.run(nodes, scope)
    b.create(Return, [_output(walker.value(name, scope), name, at) for name in outputs])
    outer.create(
        Function,
        regions=[b.block],
        sym_name="main",
        input_names=tuple(arguments),
        output_names=outputs,
        defaults={name: Dense(array) for name, array in signature.defaults.items()},
    )


def _output(item: Item | None, name: str, at: Location) -> Value:
    if not isinstance(item, Value):
        cause = f"the output {name!r} is a sequence or an optional, which is not supported"
        raise UnsupportedModelError(located(at, cause, "pass outputs= with the names of tensors"))
    return item


def _opsets(model: onnx.ModelProto, at: Location) -> dict[str, int]:
    opsets = opset_versions(model.opset_import)
    newest = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
    if opsets.get("", 0) > newest:
        cause = f"it uses opset {opsets['']}, and the newest that is supported is {newest}"
        raise UnsupportedModelError(located(at, cause, "export it with an earlier opset"))
    return opsets


def _output_names(graph: onnx.GraphProto, options: ImportOptions, at: Location) -> tuple[str, ...]:
    if isinstance(options.outputs, str):
        raise InvalidModelError(f"outputs= takes a list of names, such as [{options.outputs!r}]")
    chosen = [info.name for info in graph.output] if options.outputs is None else options.outputs
    if not chosen:
        raise InvalidModelError(located(at, "there are no outputs to compute"))
    for name in chosen:
        if not isinstance(name, str):
            raise InvalidModelError(located(at, f"the output name {name!r} is not text"))
    return tuple(chosen)


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    """The standard fields that are set, and each of the model's own as `property.<key>`."""
    fields = {
        "producer_name": model.producer_name,
        "producer_version": model.producer_version,
        "graph_name": model.graph.name,
        "domain": model.domain,
        "description": model.doc_string,
        "graph_description": model.graph.doc_string,
        "version": model.model_version if model.HasField("model_version") else "",
    }
    metadata = {key: str(value) for key, value in fields.items() if value != ""}
    return metadata | {f"property.{item.key}": str(item.value) for item in model.metadata_props}
