"""Convolutions with channels first, as ONNX and PyTorch lay them out."""

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import transposed_convolution, windows
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType


def convolve(b: GraphBuilder, x: Value, filter: Value, window: Window, groups: int) -> Value:
    """The filter is [features, channels / groups, spatial...]."""
    filter = b.transpose(filter, (*range(2, x.rank), 1, 0))
    y = windows.convolve(b, windows.channels_last(b, x), filter, window, groups)
    return windows.channels_first(b, y)


def convolve_transposed(
    b: GraphBuilder, x: Value, filter: Value, window: Window, groups: int
) -> Value:
    """The filter is [channels, features / groups, spatial...]."""
    channels, width, *sizes = filter.shape
    depth = windows.group_size(b, channels, groups)
    filter = b.reshape(filter, (groups, depth, width, *sizes))
    filter = b.transpose(filter, (*range(3, filter.rank), 1, 0, 2))
    filter = b.reshape(filter, (*sizes, depth, groups * width))
    source = windows.channels_last(b, x)
    y = transposed_convolution.convolve_transposed(b, source, filter, window, groups)
    return windows.channels_first(b, y)


def columns_to_image(b: GraphBuilder, x: Value, extents: Shape, window: Window) -> Value:
    """Add up the blocks of [batch, channels * taps, positions] where the window took them."""
    counts, rank = window.positions(extents), len(extents)
    b.same_size(x.shape[2], dims.product(counts), "there are {0} blocks, but the image has {1}")
    channels = windows.group_size(b, x.shape[1], dims.product(window.sizes))
    blocks = b.reshape(x, (x.shape[0] * channels, *window.sizes, *counts))
    blocks = b.transpose(blocks, (0, *range(rank + 1, 2 * rank + 1), *range(1, rank + 1)))
    places = [b.iota(blocks.shape, 0), *windows.tap_coordinates(b, window, counts, blocks.rank)]
    image = b.full((blocks.shape[0], *extents), 0, x.dtype)
    image = b.scatter(image, places, blocks, "max" if x.dtype is DType.BOOL else "add")
    return b.reshape(image, (x.shape[0], channels, *extents))
