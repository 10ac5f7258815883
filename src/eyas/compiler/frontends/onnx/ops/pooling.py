"""Pools. ONNX puts channels first."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops import window_attributes
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, reductions, transposed_convolution, windows
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value


def _declared_window(node: Node, x: Value) -> Window:
    sizes = window_attributes.kernel_shape(node, x.rank - 2)
    return window_attributes.padded_window(node, sizes, x.shape[2:])


def _window(node: Node, x: Value) -> Window:
    window = _declared_window(node, x)
    # With `auto_pad`, the standard's formulas give the same sizes in either mode.
    if node.flag("ceil_mode") and window_attributes.automatic_padding(node) == "NOTSET":
        return windows.with_partial_windows(window, x.shape[2:])
    return window


@imports("MaxPool", since_opset=1)
def max_pool(b: GraphBuilder, node: Node) -> Results:
    x, column_major = node.input(0, min_rank=3), node.flag("storage_order")
    window, source = _window(node, x), windows.channels_last(b, x)
    maxima = b.reduce_window("max", source, window)
    y = windows.channels_first(b, maxima)
    if not node.has_output(1):
        return y
    extents = x.shape[2:]
    spatial = windows.channels_first(b, windows.max_pool_positions(b, source, window, maxima))
    if column_major:
        spatial = indexing.ravel(b, indexing.unravel(b, spatial, extents)[::-1], extents[::-1])
    coordinates = [b.iota(y.shape, 0), b.iota(y.shape, 1), spatial]
    return y, indexing.ravel(b, coordinates, (*x.shape[:2], dims.product(extents)))


@imports("AveragePool", since_opset=7)
def average_pool(b: GraphBuilder, node: Node) -> Value:
    return averaged(b, node, node.input(0, min_rank=3))


def averaged(b: GraphBuilder, node: Node, x: Value) -> Value:
    counted = _declared_window(node, x) if node.flag("count_include_pad") else None
    window = _window(node, x)
    # The text leaves open whether what overhangs the padding is counted. PyTorch, which exports
    # such nodes, and ONNX Runtime do not count it. The conformance test, which dilates, does.
    if counted not in (None, window) and max(window.dilations) > 1:
        cause = "the divisor of a dilated window that overhangs the padding is not agreed on"
        raise node.unsupported(cause, "set 'count_include_pad' or 'ceil_mode' to 0")
    y = windows.average_pool(b, windows.channels_last(b, x), window, counted)
    return windows.channels_first(b, y)


@imports("LpPool", since_opset=2)
def lp_pool(b: GraphBuilder, node: Node) -> Value:
    x, p = node.input(0, min_rank=3), node.integer("p", least=1)
    y = windows.norm_pool(b, windows.channels_last(b, x), _window(node, x), p)
    return windows.channels_first(b, y)


@imports("GlobalAveragePool", since_opset=1)
def global_average_pool(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=2)
    return reductions.mean(b, x, range(2, x.rank), keep=True)


@imports("GlobalMaxPool", since_opset=1)
def global_max_pool(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=2)
    return b.reduce("max", x, range(2, x.rank), keep=True)


@imports("GlobalLpPool", since_opset=2)
def global_lp_pool(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=2)
    return reductions.norm(b, x, range(2, x.rank), keep=True, p=node.integer("p", least=1))


@imports("MaxUnpool", since_opset=9)
def max_unpool(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=3)
    window = window_attributes.explicit_window(
        node, window_attributes.kernel_shape(node, x.rank - 2)
    )
    if node.has_input(2):
        shape = node.sizes(2, x.rank)
    else:
        full = transposed_convolution.full_extents(x.shape[2:], window)
        axes = zip(full, window.low, window.high, strict=True)
        shape = (*x.shape[:2], *(size - low - high for size, low, high in axes))
    count = dims.product(shape)
    places = b.checked_index(node.shaped_input(1, x.shape), count, wraps=False)
    return b.reshape(b.scatter(b.full((count,), 0, x.dtype), [places], x), shape)
