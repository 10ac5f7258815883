"""Resize, and its forerunner Upsample. Each axis is resampled in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Final

import numpy as np

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites import conversion, indexing, interpolation, resize
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

_TRANSFORMATIONS: Final = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
# With a whole scale, these pick each element `scale` times in a row.
_REPEATING: Final = {
    ("asymmetric", "floor"),
    ("asymmetric", "early"),
    ("tf_half_pixel_for_nn", "floor"),
    *(
        (kind, f"round_prefer_{side}")
        for kind in _TRANSFORMATIONS[:3]
        for side in ("floor", "ceil")
    ),
}


@dataclass(frozen=True)
class _Axis:
    """How one axis changes. The scale is kept as a quotient, so that ties stay exact."""

    index: int
    old: Dim
    new: Dim
    numerator: Value
    denominator: Value
    region: tuple[Value, Value] | None = None


@dataclass(frozen=True)
class _Method:
    transformation: str
    rounding: str
    kernel: interpolation.Kernel | None  # None for the nearest element.
    antialias: bool = False
    renormalize: bool = False
    fill: float = 0


@imports("Upsample", since_opset=7)
@imports("Resize", since_opset=10)
def upsample(b: GraphBuilder, node: Node) -> Value:
    x, mode = node.input(0), node.choice("mode", "nearest", "linear", "bilinear")
    if node.version < 9:
        scales = b.constant(np.array(node.numbers("scales"), np.float32))
        node.expect(scales.shape == (x.rank,), f"attribute 'scales' must have {x.rank} values")
    else:
        scales = node.shaped_input(1, (x.rank,))
    method = _Method("asymmetric", "early", None if mode == "nearest" else interpolation.Kernel())
    return _resize(b, node, _axes_by_scales(b, node, range(x.rank), scales), method)


@imports("Resize", since_opset=11)
def resize_(b: GraphBuilder, node: Node) -> Value:
    x, mode = node.input(0), node.choice("mode", "nearest", "linear", "cubic")
    coefficient = node.number("cubic_coeff_a")
    method = _Method(
        node.choice("coordinate_transformation_mode", *_TRANSFORMATIONS),
        node.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        None
        if mode == "nearest"
        else interpolation.Kernel(coefficient if mode == "cubic" else None),
        node.flag("antialias"),
        node.flag("exclude_outside"),
        node.number("extrapolation_value"),
    )
    indices = node.checked_axes(node.integers("axes", range(x.rank)), x.rank)
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if node.has_input(3) and node.input(3).tensor.count != 0:
        if node.has_input(2):
            b.same_size(node.input(2).tensor.count, 0, "it has both scales and sizes")
        axes = _axes_by_sizes(b, node, indices, policy)
    else:
        node.expect(node.has_input(2), "it has neither scales nor sizes")
        axes = _axes_by_scales(b, node, indices, node.shaped_input(2, (len(indices),)))
    if method.transformation == "tf_crop_and_resize":
        region = b.convert(node.shaped_input(1, (2 * len(axes),)), DType.F64)
        limits = [indexing.element_at(b, region, 0, i) for i in range(2 * len(axes))]
        axes = [replace(a, region=(limits[i], limits[len(axes) + i])) for i, a in enumerate(axes)]
    return _resize(b, node, axes, method)


def _axes_by_scales(
    b: GraphBuilder, node: Node, indices: Sequence[int], scales: Value
) -> list[_Axis]:
    axes = []
    for i, index in enumerate(indices):
        old, scale = node.input(0).shape[index], indexing.element_at(b, scales, 0, i)
        known = folding.splat_of(scale)
        node.expect(known is None or 0 < known < dims.MAX_SIZE, f"{known} is not a scale")
        if known is not None and float(known * 256).is_integer():
            new = old * int(known * 256) // 256
        else:  # In f32, where 10 * 0.7 comes to 7.
            new = node.bind(b.apply("floor", b.mul(scale, old)))
        axes.append(_Axis(index, old, new, b.convert(scale, DType.F64), b.constant(1.0)))
    return axes


def _axes_by_sizes(b: GraphBuilder, node: Node, indices: Sequence[int], policy: str) -> list[_Axis]:
    shape = node.input(0).shape
    axes = [
        _Axis(index, shape[index], new, b.scalar(new, DType.F64), b.scalar(shape[index], DType.F64))
        for index, new in zip(indices, node.sizes(3, len(indices)), strict=True)
    ]
    if policy == "stretch" or not axes:
        return axes
    scales = (b.div(axis.numerator, axis.denominator) for axis in axes)
    scale = reduce(b.minimum if policy == "not_larger" else b.maximum, scales)
    return [
        _Axis(a.index, a.old, node.bind(b.add(b.mul(scale, a.old), 0.5)), scale, b.constant(1.0))
        for a in axes
    ]


def _resize(b: GraphBuilder, node: Node, axes: Sequence[_Axis], method: _Method) -> Value:
    x = node.input(0)
    dtype = x.dtype
    if method.kernel is not None:
        node.expect(dtype.is_float or dtype.is_integer, f"cannot interpolate {dtype}")
        x = (
            widened(b, x)
            if dtype.is_float
            else b.convert(x, DType.F32 if dtype.bits < 32 else DType.F64)
        )
    inside = []
    for axis in axes:
        factor = _whole_scale(axis)
        repeats = method.kernel is None and (method.transformation, method.rounding) in _REPEATING
        if factor is not None and (factor == 1 or repeats):
            x = indexing.repeat(b, x, replaced((1,) * x.rank, axis.index, factor), whole=False)
            continue
        coordinates = _coordinates(b, axis, method.transformation)
        x = _resample(b, node, x, axis, coordinates, method)
        if axis.region is not None:
            within = b.apply(
                "and", b.apply("le", 0, coordinates), b.apply("le", coordinates, axis.old - 1)
            )
            inside.append(indexing.along_axis(b, within, axis.index, x.rank))
    for within in inside:
        x = b.select(within, x, method.fill)
    return x if method.kernel is None else conversion.round_to(b, x, dtype)


def _whole_scale(axis: _Axis) -> int | None:
    """The scale, if it is known to be a whole number and the whole axis is resized."""
    if axis.region is not None and tuple(map(folding.splat_of, axis.region)) != (0, 1):
        return None
    factor = dims.floordiv(axis.new, axis.old)
    if not isinstance(factor, int) or factor < 1 or factor * axis.old != axis.new:
        return None
    by_sizes = folding.splat_of(axis.denominator) != 1
    return factor if by_sizes or folding.splat_of(axis.numerator) == factor else None


def _coordinates(b: GraphBuilder, axis: _Axis, transformation: str) -> Value:
    """Where each element of the result lies on the input's axis, in f64."""
    position = b.convert(indexing.positions(b, axis.new), DType.F64)
    several = b.apply("lt", 1, b.sizes(axis.new))

    def unscaled(x: Value) -> Value:
        return b.div(b.mul(x, axis.denominator), axis.numerator)

    if transformation in ("align_corners", "tf_crop_and_resize"):
        stretched = b.div(b.mul(position, axis.old - 1), dims.maximum(axis.new - 1, 1))
        if axis.region is None:
            return stretched
        start, end = axis.region
        stretched = b.select(several, stretched, b.mul(b.constant(0.5), axis.old - 1))
        return b.add(b.mul(stretched, b.sub(end, start)), b.mul(start, axis.old - 1))
    if transformation == "asymmetric":
        return unscaled(position)
    centre = unscaled(b.add(position, 0.5))
    if transformation == "tf_half_pixel_for_nn":
        return centre
    if transformation == "half_pixel_symmetric":
        uncovered = b.sub(axis.old, unscaled(b.scalar(axis.new, DType.F64)))
        centre = b.add(centre, b.mul(uncovered, 0.5))
    coordinates = b.sub(centre, 0.5)
    return (
        b.select(several, coordinates, 0) if transformation == "pytorch_half_pixel" else coordinates
    )


def _resample(
    b: GraphBuilder, node: Node, x: Value, axis: _Axis, coordinates: Value, method: _Method
) -> Value:
    scale, kernel = b.div(axis.numerator, axis.denominator), method.kernel
    if kernel is None:
        nearest = _rounded(b, coordinates, scale, method.rounding)
        return indexing.take_clamped(b, x, interpolation.to_index(b, nearest), axis.index)
    if not method.antialias or (folding.splat_of(scale) or 0) >= 1:
        return resize.resample(
            b, x, axis.index, coordinates, kernel, renormalize=method.renormalize
        )
    scale = b.select(b.apply("lt", 0, b.sizes(axis.new)), b.minimum(scale, 1), 1)
    reach = node.bind(b.apply("ceil", b.div(kernel.radius, scale)))
    return resize.resample_stretched(
        b, x, axis.index, coordinates, kernel, scale, reach, renormalize=method.renormalize
    )


def _rounded(b: GraphBuilder, coordinates: Value, scale: Value, rounding: str) -> Value:
    # Scales are stored in f32. At that precision 3 / 0.6 is 5, and not just below it.
    x = b.convert(coordinates, DType.F32)
    if rounding == "early":  # Before opset 11: up when shrinking, and down when growing.
        return b.select(b.apply("lt", scale, 1), b.apply("ceil", x), b.apply("floor", x))
    if rounding == "round_prefer_floor":
        return b.apply("ceil", b.sub(x, 0.5))
    return (
        b.apply("floor", b.add(x, 0.5)) if rounding == "round_prefer_ceil" else b.apply(rounding, x)
    )
