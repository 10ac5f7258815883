"""Paths that only tensors larger than the random graphs' reach."""

import numpy as np
import pytest
from support.programs import assert_all_agree, build, lowered

from eyas.compiler.graph import ops
from eyas.compiler.graph.composites.normalization import softmax
from eyas.compiler.hal import ops as hal
from eyas.compiler.ir.dims import symbol
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType

M, N = map(symbol, "mn")
numbers = np.random.default_rng(0)


def tensor(*shape):
    return TensorType(shape, DType.F32)


def sample(*shape):
    return numbers.standard_normal(shape).astype(np.float32)


def graph_ops(module, kind):
    return [op for op in lowered(module, until="graph").walk() if isinstance(op, kind)]


@pytest.mark.parametrize("width", [N, 61])
@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 2, 1), (2, 2, 0), (3, 1, 2)])
@pytest.mark.parametrize("combiner", ["max", "add"])
def test_a_channels_first_pool_keeps_its_layout(combiner, width, size, stride, padding):
    window = ops.Window((size,) * 2, (stride,) * 2, (1, 1), (padding,) * 2, (padding,) * 2)

    def pool(b, x):
        return b.move_axis(b.reduce_window(combiner, b.move_axis(x, 1, -1), window), -1, 1)

    module = build(pool, tensor(2, 5, M, width))
    assert not graph_ops(module, ops.Transpose)
    calls = [[sample(2, 5, 7, n)] for n in ([61] if width == 61 else [3, 16, 17, 50])]
    calls[-1][0][1, 2, 3, 20] = np.nan
    assert_all_agree(module, *calls)


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 3)])
def test_a_lone_light_convolution_keeps_its_layout(stride, dilation):
    filter = sample(3, 3, 3, 13)
    window = ops.Window((3, 3), (stride,) * 2, (dilation,) * 2, (1, 2), (3, 0))

    def convolve(b, x):
        return b.move_axis(b.convolve(b.move_axis(x, 1, -1), b.constant(filter), window), -1, 1)

    module = build(convolve, tensor(2, 3, M, N))
    assert not graph_ops(module, ops.Convolve)
    assert_all_agree(module, [sample(2, 3, 9, 41)], [sample(2, 3, 3, 5)])


@pytest.mark.parametrize("width", [N, 5, 14, 45])
@pytest.mark.parametrize(("size", "stride", "dilation"), [(3, 1, 1), (5, 2, 1), (3, 1, 9)])
def test_depthwise_rows_with_edges_and_a_middle(width, size, stride, dilation):
    padding, filter = (size // 2 * dilation,) * 2, sample(size, size, 1, 20)
    window = ops.Window((size,) * 2, (stride,) * 2, (dilation,) * 2, padding, padding)
    module = build(
        lambda b, x: b.maximum(b.convolve(x, b.constant(filter), window, 20), 0),
        tensor(1, 6, width, 20),
    )
    widths = [width] if isinstance(width, int) else [1, 8, 43]
    assert_all_agree(module, *([sample(1, 6, n, 20)] for n in widths))


@pytest.mark.parametrize("depth", [2048, 2700])
def test_a_long_depth_with_few_results_is_shared_out(depth):
    module = build(lambda b, x, y: b.contract(x, y), tensor(9, depth), tensor(depth, 20))
    assert graph_ops(module, ops.Contract)[0].batch_shape == (depth // 256,)
    assert_all_agree(module, [sample(9, depth), sample(depth, 20)])


def test_many_short_rows_are_joined_piece_by_piece():
    module = build(
        lambda b, x, y: b.concat([x, b.reduce("add", x, [1], keep=True), b.mul(y, y)], 1),
        tensor(M, 11),
        tensor(M, N),
    )
    assert_all_agree(module, *([sample(70, 11), sample(70, n)] for n in (0, 8, 21)))


@pytest.mark.parametrize(
    ("finish", "reuses"),
    [
        (lambda b, product, residual: b.maximum(b.add(product, residual), 0), True),
        (lambda b, product, residual: b.add(product, b.transpose(residual, [1, 0])), False),
        (lambda b, product, residual: b.apply("tanh", b.add(product, residual)), False),
    ],
)
def test_a_residual_is_overwritten_only_where_each_element_is_read_once(finish, reuses):
    first, second = sample(200, 200) / 14, sample(40, 200) / 6

    def block(b, x, y):
        residual = b.contract(x, b.constant(first))
        squares = b.reduce("add", b.mul(residual, residual), [0])  # So that it is stored.
        total = finish(
            b, b.contract(b.add(y, b.slice_axis(squares, 0, 0, 40)), b.constant(second)), residual
        )
        return b.contract(total, b.constant(first))

    module = build(block, tensor(200, 200), tensor(200, 40))
    dispatch = lowered(module, until="hal").functions[0].body.ops(hal.Dispatch)[-2]
    *arguments, result, _ = dispatch.bindings
    assert (result in arguments) == reuses
    assert_all_agree(module, [sample(200, 200) / 14, sample(200, 40)])


@pytest.mark.parametrize("dtype", [DType.F32, DType.BF16])
@pytest.mark.parametrize("shape", [(1100, 41), (300, 203), (3, 130, 100), (9000, 5)])
def test_one_row_streams_large_weights(shape, dtype):
    weights, bias = sample(*shape).astype(dtype.numpy), sample(shape[-1])

    def layer(b, x):
        product = b.contract(x, b.convert(b.constant(weights), DType.F32))
        return b.apply("gelu", b.add(product, b.constant(bias)))

    module = build(layer, tensor(*shape[:-2], M, shape[-2]))
    assert_all_agree(module, *([sample(*shape[:-2], m, shape[-2])] for m in (0, 1, 2)))


@pytest.mark.parametrize("has_softmax", [False, True])
def test_only_the_scores_of_a_softmax_are_scaled_by_a_reciprocal(has_softmax):
    def scores(b, x, y):
        scaled = b.div(b.contract(x, y), 3)
        return softmax(b, scaled, [1]) if has_softmax else scaled

    module = build(scores, tensor(9, 7), tensor(7, 20))
    divisions = graph_ops(module, ops.ELEMENTWISE_CLASSES["div"])
    assert any(op.result.shape == (9, 20) for op in divisions) != has_softmax
    assert_all_agree(module, [sample(9, 7), sample(7, 20)])
