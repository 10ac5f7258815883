"""Chooses the nodes that the outputs need, and an order in which to import them."""

from collections.abc import Container, Iterator, Sequence

import onnx

from eyas.compiler.ir.location import Location, NamedLocation, located
from eyas.errors import InvalidModelError


def node_location(node: onnx.NodeProto, within: Location) -> Location:
    """A node without a name goes by that of its first output."""
    name = node.name or next(filter(None, node.output), "")
    return NamedLocation(f"node {name!r} ({node.op_type})", within)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g
        elif attribute.type == onnx.AttributeProto.GRAPHS:
            yield from attribute.graphs


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and what its subgraphs take from around them."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = {value.name for value in graph.input} | {value.name for value in graph.initializer}
        own.update(sparse.values.name for sparse in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in _names_read(inner)]
        read += [value.name for value in graph.output]
        yield from (name for name in read if name not in own)


def needed_nodes(
    nodes: Sequence[onnx.NodeProto],
    given: Container[str],
    outputs: Sequence[str],
    at: Location,
    outer: Container[str] = (),
) -> list[onnx.NodeProto]:
    """The nodes that compute `outputs` from the values `given`, each after those it reads from.

    Nodes that are already in such an order keep it. They may also read, or hide, `outer` names.
    """
    nodes = list(nodes)
    producers: dict[str, int] = {}

    def error(position: int, cause: str) -> InvalidModelError:
        return InvalidModelError(located(node_location(nodes[position], at), cause))

    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise error(position, f"the value {name!r} is defined twice")
            producers[name] = position
    for name in outputs:
        if name not in producers and name not in given and name not in outer:
            raise InvalidModelError(located(at, f"no node or input gives the output {name!r}"))

    sources: dict[int, list[int]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        if (position := pending.pop()) not in sources:
            names = [name for name in _names_read(nodes[position]) if name not in given]
            for name in names:
                if name not in producers and name not in outer:
                    raise error(position, f"its input {name!r} is not defined")
            sources[position] = [producers[name] for name in names if name in producers]
            pending += sources[position]

    ordered: dict[int, None] = {}
    for root in sorted(sources):
        path = {root: iter(sources[root])}
        while path:
            position = next(reversed(path))
            source = next((s for s in path[position] if s not in ordered), None)
            if source is None:
                ordered[path.popitem()[0]] = None
            elif source in path:
                raise error(source, "it depends on its own result: the graph has a cycle")
            else:
                path[source] = iter(sources[source])
    return [nodes[position] for position in ordered]
