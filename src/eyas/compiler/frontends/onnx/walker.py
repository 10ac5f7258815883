"""Imports a list of nodes, one by one, and inlines the functions that they call."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import onnx
from onnx import FunctionProto, NodeProto

from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.onnx import ops as _registered  # noqa: F401
from eyas.compiler.frontends.onnx.calls import Functions, plain_domain
from eyas.compiler.frontends.onnx.computed_sizes import ComputedSizes
from eyas.compiler.frontends.onnx.files import ModelFile
from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ordering import needed_nodes, node_location, subgraphs
from eyas.compiler.frontends.onnx.registry import IMPORTERS, find_importer
from eyas.compiler.frontends.onnx.schemas import find_schema
from eyas.compiler.frontends.onnx.scope import Scope
from eyas.compiler.frontends.onnx.sequences import Item, tensors_of
from eyas.compiler.frontends.onnx.tensors import initializer_readers, type_code
from eyas.compiler.frontends.specialization import not_known_error
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.location import located
from eyas.compiler.limits import ImportBudget, LimitError
from eyas.errors import InvalidModelError, UnsupportedModelError
from eyas.format.dtypes import DType


def opset_versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {plain_domain(entry.domain): entry.version for entry in imports}


class Walker:
    def __init__(
        self,
        b: GraphBuilder,
        model: ModelFile,
        symbol_names: SymbolNames,
        input_names: Mapping[Value, str],
        nodes: Sequence[NodeProto],
        computed_sizes: ComputedSizes,
    ) -> None:
        self.b = b
        self.model = model
        self.symbol_names = symbol_names
        self.computed_sizes = computed_sizes
        self.iterations: list[Dim] = []
        self._input_names = input_names
        self._open_blocks = [b.block]
        self._functions = Functions(model.proto)
        self._budget = ImportBudget(self._functions.inlined_count(nodes))

    def refuse_unsupported_ops(self, nodes: Iterable[NodeProto], scope: Scope) -> None:
        """List every op without an importer, so that the user learns of them all at once."""
        users: dict[str, list[str]] = {}
        pending, visited = [(nodes, scope.opsets)], set()
        for group, opsets in pending:
            for node in group:
                pending += [(graph.node, opsets) for graph in subgraphs(node)]
                domain = plain_domain(node.domain)
                if function := self._functions.called_by(node):
                    if id(function) not in visited:
                        visited.add(id(function))
                        pending.append((function.node, _function_opsets(function, opsets)))
                elif domain not in opsets and (domain, node.op_type) in IMPORTERS:
                    cause = "the model does not say which opset it uses"
                    raise InvalidModelError(located(scope.location, cause))
                elif not find_importer(domain, node.op_type, opsets.get(domain, 0)):
                    name = f"{domain}.{node.op_type}" if domain else f"{node.op_type}"
                    if (domain, node.op_type) in IMPORTERS:
                        name += f" at opset {opsets[domain]}"
                    users.setdefault(name, []).append(node.name or next(iter(node.output), ""))
        if users:
            lines = [
                f"\n  {name}: node {first!r}" + (f" and {len(others)} more" if others else "")
                for name, (first, *others) in sorted(users.items())
            ]
            cause = f"these ops are not supported:{''.join(lines)}"
            raise UnsupportedModelError(located(scope.location, cause))

    def run(self, nodes: Iterable[NodeProto], scope: Scope) -> None:
        """Import nodes that are in order and supported, and name their results in `scope`."""
        for proto in nodes:
            if scope.names_nodes:
                self.b.location = node_location(proto, scope.location)
            try:
                results = self._import_node(proto, scope)
            except LimitError as error:
                raise UnsupportedModelError(located(self.b.location, str(error))) from None
            self.computed_sizes.learn_from(self._open_blocks[0])
            for position, name in enumerate(proto.output):
                if name and (position >= len(results) or results[position] is None):
                    raise self._invalid(f"it has no output {position} to give the name {name!r}")
                if name:
                    scope.values[name] = results[position]
        self.b.location = scope.location

    def value(self, name: str, scope: Scope) -> Item | None:
        found = scope.values[name] if name else None
        if callable(found):
            found = scope.values[name] = self.b.constant(found())
        return found

    def not_known(self, unknown: Value | Dim, what: str) -> UnsupportedModelError:
        earlier = [op for block in dict.fromkeys(self._open_blocks) for op in block]
        return not_known_error(unknown, what, self.b.location, earlier, self._input_names)

    def _invalid(self, cause: str) -> InvalidModelError:
        return InvalidModelError(located(self.b.location, cause))

    def _import_node(self, proto: NodeProto, scope: Scope) -> Sequence[Item | None]:
        inputs = [self.value(name, scope) for name in proto.input]
        declared_count = len(inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {}
        for attribute in proto.attribute:
            reference = attribute.ref_attr_name
            if not reference or reference in scope.caller_attributes:
                attributes[attribute.name] = scope.caller_attributes.get(reference, attribute)
        if function := self._functions.called_by(proto):
            opsets = _function_opsets(function, scope.opsets)
            inner = Scope(opsets, self.b.location, {}, attributes)
            with self._budget.deeper(len(function.node)):
                return self._inline(function, inputs, proto.output, inner)

        domain = plain_domain(proto.domain)
        key = domain, proto.op_type, scope.opsets.get(domain, 0)
        importer, schema = find_importer(*key), find_schema(*key)
        if importer is None or schema is None:
            cause = f"it is defined through {proto.op_type}, which is not supported"
            raise UnsupportedModelError(located(self.b.location, cause))
        # Optional inputs that are left out still count towards the least number that an op takes.
        inputs += [None] * (min(declared_count, schema.input_counts[0]) - len(inputs))
        node = Node(self, scope, proto, schema, inputs, attributes)
        results = importer(self.b, node)
        if node.unread_attributes:
            raise node.unsupported(f"attribute {min(node.unread_attributes)!r} is not supported")
        return [results] if isinstance(results, Item) else results

    def _inline(
        self,
        function: FunctionProto,
        inputs: Sequence[Item | None],
        output_names: Sequence[str],
        scope: Scope,
    ) -> list[Item | None]:
        if len(inputs) > len(function.input):
            raise self._invalid(f"it takes {len(function.input)} input(s), not {len(inputs)}")
        scope.values.update(dict.fromkeys(function.input))
        scope.values.update(zip(function.input, inputs, strict=False))
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        scope.caller_attributes = {**defaults, **scope.caller_attributes}
        pairs = zip(function.output, output_names, strict=False)
        wanted = [formal if actual else "" for formal, actual in pairs]
        nodes = needed_nodes(function.node, scope.values, [*filter(None, wanted)], scope.location)
        self.run(nodes, scope)
        return [self.value(name, scope) for name in wanted]

    def inline_graph(
        self, graph: onnx.GraphProto, outer: Scope, inputs: Sequence[Item]
    ) -> list[Item]:
        """Import a subgraph, which sees the names around it."""
        if len(graph.input) != len(inputs):
            raise self._invalid(f"its graph {graph.name!r} must have {len(inputs)} input(s)")
        scope = replace(outer, location=self.b.location, values=ChainMap({}, outer.values))
        readers = initializer_readers(graph, self.model, self.b.location)
        arguments = {info.name: item for info, item in zip(graph.input, inputs, strict=True)}
        scope.values.update(readers)
        scope.values.update(arguments)
        outputs = [info.name for info in graph.output]
        own = {*readers, *arguments}
        self._open_blocks.append(self.b.block)
        try:
            nodes = needed_nodes(graph.node, own, outputs, scope.location, outer.values)
            with self._budget.deeper(len(nodes)):
                self.run(nodes, scope)
        finally:
            self._open_blocks.pop()
        results = [item for name in outputs if (item := self.value(name, scope)) is not None]
        if len(results) < len(outputs):
            raise self._invalid(f"its graph {graph.name!r} gives an input that was left out")
        return results

    def inline_standard_body(self, node: Node) -> Sequence[Item | None]:
        """Import an op through the function that the standard defines it by."""
        definition = node.schema.definition
        inputs = [node.item(i) if node.has_input(i) else None for i in range(len(node.proto.input))]
        if definition.has_context_dependent_function:
            call = onnx.helper.make_node(node.op_type, node.proto.input, node.proto.output)
            for index, value in enumerate(inputs):
                call.input[index] = f"input{index}" if value else ""
            for name, attribute in node.attributes.items():
                call.attribute.append(attribute)
                call.attribute[-1].name = name
            types = [_type_proto(value).SerializeToString() for value in inputs]
            try:
                body = definition.get_context_dependent_function(call.SerializeToString(), types)
            except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
                raise node.invalid(str(error)) from None
            function = FunctionProto.FromString(body)
        else:
            function = definition.function_body
        if not function or not function.node:
            for value in inputs:
                if isinstance(value, Value):
                    node.static(sum(value.shape), "a size that its definition needs")
            raise node.unsupported("the standard gives no definition for these inputs")
        node.accept(*node.attributes)
        own_ops = sum(len(graph.node) for inner in function.node for graph in subgraphs(inner))
        self._budget.add_once((node.location, node.op_type, *node.proto.output), own_ops)
        opsets = _function_opsets(
            function, {**node.scope.opsets, plain_domain(node.proto.domain): node.version}
        )
        attributes = {**node.schema.defaults, **node.attributes}
        scope = Scope(opsets, node.location, {}, attributes, names_nodes=False)
        return self._inline(function, inputs, node.proto.output, scope)


def _function_opsets(function: FunctionProto, outer: Mapping[str, int]) -> dict[str, int]:
    return {**outer, **opset_versions(function.opset_import)}


def _type_proto(value: Item | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    if not isinstance(value, Value):
        dtype = next((tensor.dtype for tensor in tensors_of(value)), DType.F32)
        element = onnx.helper.make_tensor_type_proto(type_code(dtype), None)
        return onnx.helper.make_sequence_type_proto(element)
    shape = [size if isinstance(size, int) else str(size) for size in value.shape]
    return onnx.helper.make_tensor_type_proto(type_code(value.dtype), shape)
