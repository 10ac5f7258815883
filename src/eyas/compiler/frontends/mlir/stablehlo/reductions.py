"""Reductions, windows and sorts."""

from eyas.compiler.frontends.mlir.items import flattened, rebuilt
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.stablehlo import bodies
from eyas.compiler.frontends.mlir.stablehlo.shapes import spread
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import bits, general_windows, indexing, selection
from eyas.compiler.graph.composites.complex_numbers import Number, parts
from eyas.compiler.graph.composites.general_reductions import reduce_with
from eyas.compiler.graph.composites.general_sort import sort_with
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir.attributes import ANY, dict_of
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType


def _sources_and_initial(
    b: GraphBuilder, node: Node, operand_count: int
) -> tuple[list[Number], list[Number]]:
    count = operand_count // 2
    node.expect(count > 0 and operand_count % 2 == 0, "each input needs an initial value")
    initial = node.numbers(count, operand_count)
    node.expect(not any(start.rank for start in initial), "initial values must have rank 0")
    sources = bodies.of_one_shape(b, node, node.numbers(0, count))
    return bodies.promoted(b, node, 0, sources), bodies.promoted(b, node, 0, initial)


@imports("stablehlo.reduce")
def reduce(b: GraphBuilder, node: Node) -> Results:
    sources, initial = _sources_and_initial(b, node, len(node.operands))
    axes = node.axes("dimensions", sources[0].rank)
    function = bodies.combining(b, node, 0, sources)
    return rebuilt(sources, reduce_with(b, function, flattened(sources), flattened(initial), axes))


def steps(node: Node, name: str, rank: int) -> tuple[int, ...]:
    """Strides or dilations, which are 1 if they are left out."""
    values = node.integers(name, ()) and node.integers(name, count=rank)
    node.expect(all(value > 0 for value in values), f"'{name}' must be positive")
    return values or (1,) * rank


def edge_padding(node: Node, rank: int) -> Shape:
    """Low and high for the first axis, then for the next."""
    amounts = node.integers("padding", ()) and node.integers("padding", count=2 * rank)
    return amounts or (0,) * (2 * rank)


def _window(node: Node, rank: int) -> Window:
    strides, dilations = steps(node, "window_strides", rank), steps(node, "window_dilations", rank)
    amounts = edge_padding(node, rank)
    node.integers("window_dimensions", count=rank)
    sizes = steps(node, "window_dimensions", rank)
    return Window(sizes, strides, dilations, amounts[::2], amounts[1::2])


def _reduce_windows(
    b: GraphBuilder,
    node: Node,
    operands: tuple[list[Number], list[Number]],
    window: Window,
    base_dilations: Shape,
) -> Results:
    sources, initial = map(flattened, operands)
    sources = [spread(b, x, base_dilations, fill) for x, fill in zip(sources, initial, strict=True)]
    function = bodies.combining(b, node, 0, operands[0])
    results = general_windows.reduce_windows_with(b, function, sources, initial, window)
    return rebuilt(operands[0], results)


@imports("stablehlo.reduce_window")
def reduce_window(b: GraphBuilder, node: Node) -> Results:
    operands, rank = _sources_and_initial(b, node, len(node.operands)), node.number(0).rank
    return _reduce_windows(
        b, node, operands, _window(node, rank), steps(node, "base_dilations", rank)
    )


@imports("@stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(b: GraphBuilder, node: Node) -> Results:
    first, rank = len(node.operands) - 5, node.number(0).rank
    operands = _sources_and_initial(b, node, first)
    sizes, strides, base, dilations, amounts = (node.sizes(first + i) for i in range(5))
    lengths = [len(sizes), len(strides), len(base), len(dilations), len(amounts) / 2]
    node.expect(set(lengths) == {rank}, f"the window must have {rank} axes")
    fixed = tuple(step for step in strides + dilations if isinstance(step, int) and step > 0)
    if len(fixed) < 2 * rank:
        raise node.unsupported("the strides and dilations must be positive constants")
    window = Window(sizes, fixed[:rank], fixed[rank:], amounts[::2], amounts[1::2])
    return _reduce_windows(b, node, operands, window, base)


@imports("stablehlo.select_and_scatter")
def select_and_scatter(b: GraphBuilder, node: Node) -> Results:
    x = node.number(0)
    (source,), (initial,) = (bodies.promoted(b, node, 1, [node.number(i)]) for i in (1, 2))
    window = _window(node, x.rank)
    node.expect(source.rank == x.rank and not initial.rank, "the operands have the wrong ranks")
    shape = source.shape
    if 0 not in shape:
        shape = window.positions(x.shape)
        for pair in zip(shape, source.shape, strict=True):
            b.same_size(*pair, "there are {0} windows for {1} elements of the source")
    functions = bodies.comparing(b, node, 0, [x]), bodies.combining(b, node, 1, [source])
    updates = [b.reshape(part, shape) for part in parts(source)]
    results = general_windows.select_and_scatter(
        b, *functions, parts(x), updates, parts(initial), window, node.walker.fresh
    )
    return rebuilt([source], results)


@imports("stablehlo.sort")
def sort(b: GraphBuilder, node: Node) -> Results:
    sources = bodies.of_one_shape(b, node, node.numbers())
    axis, rank = node.integer("dimension", -1), sources[0].rank
    (axis,) = node.checked_axes([axis + rank if axis < 0 else axis], rank)
    precedes = bodies.comparing(b, node, 0, sources)
    return rebuilt(sources, sort_with(b, precedes, flattened(sources), axis))


@imports("chlo.top_k", "@stablehlo.dynamic_top_k")
def top_k(b: GraphBuilder, node: Node) -> Results:
    x = node.tensor(0)
    node.expect(x.rank > 0, "the operand has no axis")
    k = node.size(1) if len(node.operands) > 1 else node.integer("k")
    _, order = selection.top_k(b, bits.total_order_key(b, x), x.rank - 1, k, largest=True)
    values = b.gather(x, indexing.coordinates_along_axis(b, order, x.rank - 1))
    return values, b.convert(order, DType.I32)


@imports("@ApproxTopK")
def approximate_top_k(b: GraphBuilder, node: Node) -> Results:
    """The exact answer meets any recall that is asked for."""
    sources = bodies.of_one_shape(b, node, node.numbers(0, len(node.operands) // 2))
    options = node.attribute("mhlo.backend_config", dict_of(ANY))
    axis, shape = options.get("reduction_dim"), node.result_type().shape
    node.expect(
        len(shape) == sources[0].rank and axis in range(len(shape)), "there is no such axis"
    )
    axis = int(axis or 0)
    if shape[axis] == DYNAMIC:
        raise node.unsupported("the number of results must be fixed")
    ordered = sort_with(b, bodies.comparing(b, node, 0, sources), flattened(sources), axis)
    return rebuilt(sources, [b.slice_axis(x, axis, 0, shape[axis]) for x in ordered])
