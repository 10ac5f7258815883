"""Fourier transforms and filter banks. A last axis of 2 holds real and imaginary parts."""

from eyas.compiler import limits
from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import fourier, indexing
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir import conditions
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType


def _signal(b: GraphBuilder, x: Value) -> Value:
    parts = x.shape[-1]
    fits = conditions.both(parts - 1, 2 - parts)
    b.require(fits, "the last axis has size {0}, and must have size 1 or 2", parts)
    return x


def _length(b: GraphBuilder, node: Node, index: int, default: Dim) -> Dim:
    length = node.sizes(index, 1)[0] if node.has_input(index) else default
    b.require(length - 1, "a length or a step must be positive, not {0}", length)
    return length


def _transform_length(b: GraphBuilder, node: Node, index: int, default: Dim) -> Dim:
    limits.check_fft_length(length := _length(b, node, index, default))
    return length


@imports("DFT", since_opset=17)
def dft(b: GraphBuilder, node: Node) -> Value:
    x = _signal(b, node.input(0, min_rank=2))
    axis = node.constant_integer(2) if node.has_input(2) else node.integer("axis", -2)
    axis = node.checked_axis(axis, x.rank)
    node.expect(axis < x.rank - 1, "the last axis cannot be transformed")
    inverse, one_sided = node.flag("inverse"), node.flag("onesided")
    size = x.shape[axis]
    length = _transform_length(b, node, 1, 2 * (size - 1) if inverse and one_sided else size)
    y = fourier.dft(b, b.move_axis(x, axis, -2), length, inverse=inverse, one_sided=one_sided)
    return b.move_axis(y, -2, axis)


@imports("STFT", since_opset=17)
def stft(b: GraphBuilder, node: Node) -> Value:
    x = widened(b, _signal(b, node.input(0, rank=3)))
    step = _length(b, node, 1, 1)
    length = _transform_length(
        b, node, 3, node.input(2, rank=1).shape[0] if node.has_input(2) else x.shape[1]
    )
    count = (x.shape[1] - length) // step + 1
    starts = b.mul(indexing.positions(b, count, 0, 2), step)
    frames = indexing.take_clamped(b, x, b.add(starts, indexing.positions(b, length, 1, 2)), 1)
    if node.has_input(2):
        frames = b.mul(frames, b.insert_unit_dims(widened(b, node.shaped_input(2, (length,))), [1]))
    y = fourier.dft(b, frames, length, inverse=False, one_sided=node.flag("onesided"))
    return b.convert(y, node.input(0).dtype)


@imports("MelWeightMatrix", since_opset=17)
def mel_weight_matrix(b: GraphBuilder, node: Node) -> Value:
    (bands,), (length,) = node.sizes(0, 1), node.sizes(1, 1)
    rate, low, high = (b.convert(node.scalar_input(i), DType.F64) for i in (2, 3, 4))
    # The mel scale is a multiple of log(1 + f / 700), and the factor cancels.
    low, high = (b.apply("log1p", b.div(hertz, 700)) for hertz in (low, high))
    band = b.convert(indexing.positions(b, bands, 1, 2), DType.F64)
    bin = b.convert(indexing.positions(b, length // 2 + 1, 0, 2), DType.F64)

    def corner(offset: int) -> Value:
        mel = b.add(low, b.mul(b.add(band, offset), b.div(b.sub(high, low), bands + 2)))
        return b.apply("floor", b.div(b.mul(b.mul(b.apply("expm1", mel), 700), length + 1), rate))

    left, peak, right = map(corner, range(3))
    rising = b.div(b.sub(bin, left), b.maximum(b.sub(peak, left), 1))
    falling = b.div(b.sub(right, bin), b.maximum(b.sub(right, peak), 1))
    slope = b.maximum(b.select(b.apply("lt", bin, peak), rising, falling), 0)
    return b.convert(b.select(b.apply("eq", bin, peak), 1, slope), node.dtype("output_datatype"))
