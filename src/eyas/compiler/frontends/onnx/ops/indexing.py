"""Ops whose indices come from data."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites import arithmetic, indexing
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType, Kind


@imports("Gather", since_opset=1)
def gather(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    return indexing.take(b, x, node.input(1), node.axis(x.rank))


def _check_along_axis(b: GraphBuilder, node: Node) -> list[Value]:
    x = node.input(0)
    return indexing.checked_along_axis(b, x, node.input(1, rank=x.rank), node.axis(x.rank))


@imports("GatherElements", since_opset=11)
def gather_elements(b: GraphBuilder, node: Node) -> Value:
    return b.gather(node.input(0), _check_along_axis(b, node))


def _check_tuples(b: GraphBuilder, node: Node, batch_rank: int) -> tuple[list[Value], Shape]:
    x, tuples = node.input(0, min_rank=1), node.input(1, min_rank=batch_rank + 1)
    length = node.static(tuples.shape[-1], "the length of an index tuple")
    node.expect(batch_rank + length <= x.rank, f"{length} indices are too many for {x.type}")
    for sizes in zip(x.shape[:batch_rank], tuples.shape, strict=False):
        b.same_size(*sizes, "the data has a batch of {0}, and the indices one of {1}")
    return indexing.checked_tuples(b, x, tuples, batch_rank)


@imports("GatherND", since_opset=11)
def gather_nd(b: GraphBuilder, node: Node) -> Value:
    coordinates, _ = _check_tuples(b, node, node.integer("batch_dims", 0, least=0))
    return b.gather(node.input(0), coordinates)


def _scatter(b: GraphBuilder, node: Node, coordinates: list[Value], updates: Value) -> Value:
    x, reduction = (
        node.input(0),
        node.choice("reduction", "none", "add", "mul", "max", "min", "mean"),
    )
    if x.dtype is DType.BOOL:
        reduction = {"add": "max", "mul": "min"}.get(reduction, reduction)
    if reduction != "mean":
        return b.scatter(x, coordinates, updates, "replace" if reduction == "none" else reduction)
    node.expect(x.dtype.is_float or x.dtype.is_integer, f"{x.dtype} has no mean")
    # The widest type of the kind, so that a sum seldom overflows where its mean fits.
    wide = {Kind.FLOAT: DType.F64, Kind.SIGNED: DType.I64, Kind.UNSIGNED: DType.U64}[x.dtype.kind]
    total = b.scatter(b.convert(x, wide), coordinates, b.convert(updates, wide), "add")
    count = b.scatter(b.full(x.shape, 1, wide), coordinates, b.full(updates.shape, 1, wide), "add")
    if wide is DType.I64:
        total = b.sub(total, arithmetic.floor_remainder(b, total, count))
    return b.convert(b.div(total, count), x.dtype)


@imports("Scatter", "ScatterElements", since_opset=9)
def scatter_elements(b: GraphBuilder, node: Node) -> Value:
    coordinates, updates = _check_along_axis(b, node), node.shaped_input(2, node.input(1).shape)
    return _scatter(b, node, coordinates, updates)


@imports("ScatterND", since_opset=11)
def scatter_nd(b: GraphBuilder, node: Node) -> Value:
    coordinates, shape = _check_tuples(b, node, 0)
    return _scatter(b, node, coordinates, node.shaped_input(2, shape))


@imports("TensorScatter", since_opset=24)
def tensor_scatter(b: GraphBuilder, node: Node) -> Value:
    cache = node.input(0, min_rank=2)
    axis, circular = node.axis(cache.rank), node.choice("mode", "linear", "circular") == "circular"
    node.expect(axis > 0, "the sequence axis cannot be the batch axis")
    length, capacity = node.input(1, rank=cache.rank).shape[axis], cache.shape[axis]
    update = node.shaped_input(1, replaced(cache.shape, axis, length))
    slots = indexing.positions(b, length, axis, cache.rank)
    if node.has_input(2):
        starts = node.shaped_input(2, cache.shape[:1])
        slots = b.add(slots, indexing.along_axis(b, starts, 0, cache.rank))
    if circular:
        slots = arithmetic.floor_remainder(b, slots, b.sizes(capacity))
    slots = b.broadcast_to(b.checked_index(slots, capacity, wraps=False), update.shape)
    return b.scatter(cache, indexing.coordinates_along_axis(b, slots, axis), update)


@imports("OneHot", since_opset=9)
def one_hot(b: GraphBuilder, node: Node) -> Value:
    indices, depth = b.convert(node.input(0), DType.I64), node.bind(node.scalar_input(1))
    axis = node.axis(indices.rank + 1)
    if node.version >= 11:
        indices = b.select(b.apply("lt", indices, 0), b.add(indices, depth), indices)
    classes = indexing.positions(b, depth, axis, indices.rank + 1)
    off, on = (indexing.element_at(b, node.shaped_input(2, (2,)), 0, i) for i in range(2))
    return b.select(b.apply("eq", b.insert_unit_dims(indices, [axis]), classes), on, off)


@imports("Trilu", since_opset=14)
def triangle(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=2)
    diagonal = b.sub(b.iota(x.shape[-2:], 1), b.iota(x.shape[-2:], 0))
    k = node.scalar_input(1) if node.has_input(1) else 0
    kept = b.apply("le", k, diagonal) if node.flag("upper") else b.apply("le", diagonal, k)
    return b.select(kept, x, 0)


@imports("ReverseSequence", since_opset=10)
def reverse_sequence(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=2)
    batch_axis, time_axis = node.integer("batch_axis"), node.integer("time_axis")
    node.expect({batch_axis, time_axis} == {0, 1}, "the batch and time axes must be 0 and 1")
    lengths = node.shaped_input(1, (x.shape[batch_axis],))
    lengths = b.checked_index(lengths, x.shape[time_axis] + 1, wraps=False)
    lengths = indexing.along_axis(b, lengths, batch_axis, x.rank)
    time = indexing.positions(b, x.shape[time_axis], time_axis, x.rank)
    source = b.select(b.apply("lt", time, lengths), b.sub(b.sub(lengths, 1), time), time)
    return b.gather(
        x, indexing.coordinates_along_axis(b, b.broadcast_to(source, x.shape), time_axis)
    )
