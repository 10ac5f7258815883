"""Interpolation: to another size, or at the points of a grid."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from eyas.compiler.frontends.pytorch.node import Node
from eyas.compiler.frontends.pytorch.ops.pooling import for_each_rank
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites import indexing, interpolation, resize
from eyas.compiler.graph.composites.interpolation import Kernel
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType

_KERNELS: Final = {
    "upsample_linear1d": Kernel(),
    "upsample_bilinear2d": Kernel(),
    "upsample_trilinear3d": Kernel(),
    "upsample_bicubic2d": Kernel(-0.75),
    "_upsample_bilinear2d_aa": Kernel(),
    "_upsample_bicubic2d_aa": Kernel(-0.5),
}


type Scales = Sequence[float | None] | None


class _Axis(NamedTuple):
    axis: int
    old: Dim
    new: Dim
    step: Value  # How far apart the result's elements lie in the input.


def _axes(
    b: GraphBuilder, node: Node, x: Value, sizes: Shape | None, scales: Scales
) -> Iterator[_Axis]:
    """PyTorch computes coordinates in f32, and its rounding decides which element is nearest."""
    dtype = DType.F64 if x.dtype is DType.F64 else DType.F32
    for i, old in enumerate(x.shape[2:]):
        scale = scales[i] if scales else None
        if sizes is not None:
            ratio = b.div(b.scalar(old, dtype), sizes[i])
            yield _Axis(i + 2, old, sizes[i], b.constant(1 / scale, dtype) if scale else ratio)
            continue
        assert scale is not None
        if float(scale * 256).is_integer():
            new = old * int(scale * 256) // 256
        else:
            new = node.bind(b.mul(b.scalar(old, DType.F64), scale))
        yield _Axis(i + 2, old, new, b.constant(1 / scale, dtype))


@imports(
    *for_each_rank("upsample_nearest{}d.vec"), *for_each_rank("_upsample_nearest_exact{}d.vec")
)
def nearest(b: GraphBuilder, node: Node, x: Value, sizes: Shape | None, scales: Scales) -> Value:
    for axis, old, new, step in _axes(b, node, x, sizes, scales):
        factor = dims.floordiv(new, old)
        is_whole = isinstance(factor, int) and factor * old == new
        if is_whole and (scales is None or scales[axis - 2] in (None, factor)):
            x = indexing.repeat(b, x, replaced((1,) * x.rank, axis, factor), whole=False)
            continue
        places = b.convert(indexing.positions(b, new), step.dtype)
        places = b.mul(b.add(places, 0.5) if "exact" in node.name else places, step)
        x = indexing.take_clamped(b, x, b.convert(places, DType.I64), axis)
    return x


@imports(*(f"{name}.vec" for name in _KERNELS))
def interpolate(
    b: GraphBuilder,
    node: Node,
    x: Value,
    sizes: Shape | None,
    aligned: bool,
    scales: Scales,
) -> Value:
    if not x.dtype.is_float:
        raise node.unsupported(f"interpolating {x.dtype} is not supported", "convert it to floats")
    kernel, is_smoothing, y = (
        _KERNELS[node.name.removesuffix(".vec")],
        "_aa" in node.name,
        widened(b, x),
    )
    for axis, old, new, step in _axes(b, node, x, sizes, scales):
        if new == old and (is_smoothing or kernel.radius == 1 or folding.splat_of(step) == 1):
            continue
        places = b.convert(indexing.positions(b, new), step.dtype)
        if aligned:
            span = (old - 1) * dims.clamp(new - 1, 0, 1)
            step = b.div(b.scalar(span, step.dtype), dims.maximum(new - 1, 1))
        if aligned and not is_smoothing:
            places = b.mul(places, step)
        else:
            places = b.sub(b.mul(b.add(places, 0.5), step), 0.5)
        if is_smoothing:
            width = b.maximum(step, 1)
            reach = node.bind(b.apply("ceil", b.mul(width, kernel.radius)))
            scale = b.div(1, width)
            y = resize.resample_stretched(
                b, y, axis, places, kernel, scale, reach, renormalize=True
            )
        else:
            y = resize.resample(b, y, axis, places, kernel, renormalize=False)
    return y


@imports(*for_each_rank("upsample_nearest{}d"), *for_each_rank("_upsample_nearest_exact{}d"))
def nearest_to_size(
    b: GraphBuilder, node: Node, x: Value, sizes: Shape, *scales: float | None
) -> Value:
    return nearest(b, node, x, sizes, scales)


@imports(*_KERNELS)
def interpolate_to_size(
    b: GraphBuilder, node: Node, x: Value, sizes: Shape, aligned: bool, *scales: float | None
) -> Value:
    return interpolate(b, node, x, sizes, aligned, scales)


@imports("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def sample_grid(
    b: GraphBuilder, node: Node, x: Value, grid: Value, mode: int, outside: int, aligned: bool
) -> Value:
    kernel = (Kernel(), None, Kernel(-0.75))[mode]
    padding = ("zeros", "border", "reflection")[outside]
    return interpolation.sample_grid(b, x, widened(b, grid), kernel, padding, aligned=aligned)
