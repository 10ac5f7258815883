"""The transposed convolution, with channels last."""

import math
from collections.abc import Sequence

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import padding, windows
from eyas.compiler.graph.composites.indexing import reverse
from eyas.compiler.graph.ops import Window
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape


def full_extents(extents: Shape, window: Window) -> Shape:
    """The sizes of the result before any is cropped."""
    axes = zip(extents, window.strides, windows.spans(window), strict=True)
    return tuple((extent - 1) * stride + span for extent, stride, span in axes)


def convolve_transposed(
    b: GraphBuilder, x: Value, filter: Value, window: Window, groups: int
) -> Value:
    """Spread each element of `x` over a window of the result, and crop the window's padding.

    The filter is [spatial..., channels / groups, features]. Negative padding adds zeros.

    Results that lie a stride apart use the same taps, so each such phase is a plain convolution.
    All phases run as the features of one, and are then interleaved: no zeros are put into `x`.
    """
    rank, strides = len(window.sizes), window.strides
    # With a stride of 1 there is one phase, and the core op can dilate.
    dilations = tuple(d if s == 1 else 1 for d, s in zip(window.dilations, strides, strict=True))
    for axis, stride in enumerate(strides):
        if stride > 1:
            filter = padding.dilate(b, filter, axis, window.dilations[axis])
            filter = padding.resized_axis(
                b, filter, axis, dims.round_up(filter.shape[axis], stride)
            )
    taps = tuple(size // stride for size, stride in zip(filter.shape, strides, strict=False))
    depth, features = filter.shape[-2:]
    width = windows.group_size(b, features, groups)

    filter = b.reshape(filter, (*_interleaved(taps, strides), depth, groups, width))
    tap_axes, phase_axes = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    order = (*tap_axes, 2 * rank, 2 * rank + 1, *phase_axes, 2 * rank + 2)
    filter = b.transpose(reverse(b, filter, tap_axes), order)
    filter = b.reshape(filter, (*taps, depth, groups * math.prod(strides) * width))
    reach = tuple((count - 1) * step for count, step in zip(taps, dilations, strict=True))
    y = windows.convolve(b, x, filter, Window(taps, (1,) * rank, dilations, reach, reach), groups)

    batch, *counts, _ = y.shape
    y = b.reshape(y, (batch, *counts, groups, *strides, width))
    spatial = _interleaved(range(1, rank + 1), range(rank + 2, 2 * rank + 2))
    y = b.transpose(y, (0, *spatial, rank + 1, 2 * rank + 2))
    extents = [count * stride for count, stride in zip(counts, strides, strict=True)]
    y = b.reshape(y, (batch, *extents, groups * width))
    ends = zip(full_extents(x.shape[1:-1], window), window.high, extents, strict=True)
    high = (full - cropped - extent for full, cropped, extent in ends)
    return padding.pad_or_crop(b, y, (0, *(-n for n in window.low), 0), (0, *high, 0))


def _interleaved[T](first: Sequence[T], second: Sequence[T]) -> list[T]:
    return [item for pair in zip(first, second, strict=True) for item in pair]
