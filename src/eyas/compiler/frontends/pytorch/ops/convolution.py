"""Convolutions."""

from collections.abc import Sequence
from dataclasses import replace

from eyas.compiler.frontends.pytorch.node import Node
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import convolution, windows
from eyas.compiler.graph.composites.indexing import along_axis
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape

Steps = Sequence[int]


def per_axis[T](values: Sequence[T], rank: int) -> tuple[T, ...]:
    """One value stands for all axes."""
    return tuple(values) * rank if len(values) == 1 else tuple(values)


def window_of(node: Node, sizes: Shape, strides: Steps, padding: Shape, dilations: Steps) -> Window:
    rank = len(sizes)
    strides, dilations = (
        tuple(node.static(n, "a stride or a dilation") for n in per_axis(steps, rank))
        for steps in (strides, dilations)
    )
    margins: Shape = per_axis(padding, rank)
    return Window(sizes, strides, dilations, margins, margins)


def with_batch(b: GraphBuilder, x: Value, rank: int) -> Value:
    """Ops on images also take a single one."""
    return b.insert_unit_dims(x, range(rank - x.rank))


def batched_like(b: GraphBuilder, y: Value, x: Value) -> Value:
    return b.reshape(y, y.shape[y.rank - x.rank :])


@imports("convolution")
def convolve(
    b: GraphBuilder,
    node: Node,
    x: Value,
    filter: Value,
    bias: Value | None,
    strides: Steps,
    padding: Shape | str,
    dilations: Steps,
    is_transposed: bool,
    extra: Shape,
    groups: Dim,
) -> Value:
    margins = (0,) if isinstance(padding, str) else padding
    window = window_of(node, filter.shape[2:], strides, margins, dilations)
    if padding == "same":
        totals = tuple(span - 1 for span in windows.spans(window))
        window = windows.with_total_padding(window, totals, extra_at_end=True)
    images, groups = with_batch(b, x, filter.rank), node.static(groups, "the number of groups")
    if is_transposed:
        pairs = zip(window.high, per_axis(extra, filter.rank - 2), strict=True)
        window = replace(window, high=tuple(high - more for high, more in pairs))
        y = convolution.convolve_transposed(b, images, filter, window, groups)
    else:
        y = convolution.convolve(b, images, filter, window, groups)
    return batched_like(b, y if bias is None else b.add(y, along_axis(b, bias, 1, y.rank)), x)


@imports(*(f"conv{rank}d{overload}" for rank in (1, 2, 3) for overload in ("", ".padding")))
def plain(
    b: GraphBuilder,
    node: Node,
    x: Value,
    filter: Value,
    bias: Value | None,
    strides: Steps,
    padding: Shape | str,
    dilations: Steps,
    groups: Dim,
) -> Value:
    return convolve(b, node, x, filter, bias, strides, padding, dilations, False, (), groups)


@imports("conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input")
def transposed(
    b: GraphBuilder,
    node: Node,
    x: Value,
    filter: Value,
    bias: Value | None,
    strides: Steps,
    padding: Shape,
    extra: Shape,
    groups: Dim,
    dilations: Steps,
) -> Value:
    return convolve(b, node, x, filter, bias, strides, padding, dilations, True, extra, groups)


@imports("col2im")
def columns_to_image(
    b: GraphBuilder,
    node: Node,
    x: Value,
    extents: Shape,
    sizes: Shape,
    dilations: Steps,
    padding: Shape,
    strides: Steps,
) -> Value:
    window = window_of(node, per_axis(sizes, 2), strides, padding, dilations)
    y = convolution.columns_to_image(b, with_batch(b, x, 3), per_axis(extents, 2), window)
    return b.reshape(y, y.shape[3 - x.rank :])
