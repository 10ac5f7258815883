"""Matmul, convolution and attention, either side of each tile and of each choice of schedule."""

import numpy as np
import pytest
from support.cuda_programs import assert_gpu_agrees, assert_launched, sample, tensor
from support.programs import build
from support.target_programs import planes

from eyas.compiler.graph import ops
from eyas.compiler.graph.composites.normalization import softmax
from eyas.compiler.graph.ops.quantized import words_of
from eyas.compiler.ir.dims import symbol
from eyas.format.dtypes import DType

M, K, N = map(symbol, "mkn")
# It has few multiprocessors and little shared memory, so small sizes reach every schedule.
SMALL_GPU = "cuda:sm_75"


def test_weights_with_an_epilogue_in_every_tile(gpu):
    weights, bias = sample(36, 260), sample(260)
    module = build(
        lambda b, x: b.maximum(b.add(b.contract(x, b.constant(weights)), b.constant(bias)), 0),
        tensor(M, 36),
    )
    calls = ([sample(m, 36)] for m in (0, 1, 4, 5, 32, 33, 449, 1921))
    assert_gpu_agrees(gpu, module, *calls, target=SMALL_GPU)
    assert_launched(gpu, "vector", "small", "medium", "large")


@pytest.mark.parametrize(
    ("dtype", "transposed"),
    [(DType.F32, False), (DType.F32, True), (DType.F64, True), (DType.I64, False)],
)
def test_two_variable_operands_of_any_size(gpu, dtype, transposed):
    def multiply(b, x, y):
        return b.contract(x, b.transpose(y, [0, 2, 1]) if transposed else y)

    order = slice(None, None, -1 if transposed else 1)
    module = build(multiply, tensor(2, M, K, dtype=dtype), tensor(2, *(K, N)[order], dtype=dtype))
    sizes = [(1, 1, 1), (3, 0, 5), (9, 0, 5), (2, 1601, 33), (31, 1027, 34), (17, 65, 15)]
    sizes += [(257, 33, 193), (513, 17, 449)] * (dtype is DType.F32)
    calls = (
        [sample(2, m, k, dtype=dtype), sample(2, *(k, n)[order], dtype=dtype)] for m, k, n in sizes
    )
    assert_gpu_agrees(gpu, module, *calls, target=SMALL_GPU)
    assert_launched(gpu, "vector_sum", "small_sum")


@pytest.mark.parametrize("rows", [3, 37])
def test_a_split_sum_has_its_epilogue_once(gpu, rows):
    weights = sample(2100, 24)

    def layer(b, x, residual):
        heads = b.reshape(b.add(b.contract(x, b.constant(weights)), residual), (rows, 2, 12))
        return b.transpose(heads, [1, 0, 2])

    module = build(layer, tensor(rows, 2100), tensor(rows, 24))
    assert_gpu_agrees(gpu, module, [sample(rows, 2100), sample(rows, 24)])
    assert gpu.launched is None or gpu.launched[-1].endswith("_sum")


@pytest.mark.parametrize(
    ("channels", "features", "groups", "size", "stride", "padding"),
    [(3, 30, 1, 7, 2, 3), (132, 20, 1, 3, 2, 1), (18, 48, 2, 3, 1, 2), (44, 44, 44, 5, 1, 2)],
)
def test_convolution_of_any_image_size(gpu, channels, features, groups, size, stride, padding):
    filter = sample(size, size, channels // groups, features)
    window = ops.Window((size,) * 2, (stride,) * 2, (1, 1), (padding,) * 2, (padding,) * 2)
    module = build(
        lambda b, x: b.convolve(x, b.constant(filter), window, groups), tensor(K, M, N, channels)
    )
    shapes = [(1, 1, 1), (2, 9, 14), (1, 13, 23)]
    assert_gpu_agrees(gpu, module, *([sample(*shape, channels)] for shape in shapes))


@pytest.mark.parametrize("shape", [(2, 13, 15, 70), (1, 7, 7, 300)])
def test_convolution_that_allows_winograd(gpu, shape):
    filter = sample(3, 3, shape[-1], 140)
    window = ops.Window((3, 3), (1, 1), (1, 1), (1, 0), (1, 2))
    module = build(lambda b, x: b.add(b.convolve(x, b.constant(filter), window), 1), tensor(*shape))
    assert_gpu_agrees(gpu, module, [sample(*shape)], tolerance=1e-5)


def test_convolution_of_planes(gpu):
    module, calls = planes()
    assert_gpu_agrees(gpu, module, *calls)


@pytest.mark.parametrize("dtype", [DType.F16, DType.I8])
def test_narrow_weights(gpu, dtype):
    weights = sample(70, 40, dtype=dtype)
    module = build(
        lambda b, x: b.contract(x, b.convert(b.constant(weights), DType.F32)), tensor(9, 70)
    )
    assert_gpu_agrees(gpu, module, [sample(9, 70)])


def test_integer_products_are_exact(gpu):
    weights = sample(333, 35, dtype=DType.I8)

    def multiply(b, x):
        rhs = b.convert(b.constant(weights), DType.I32)
        return b.contract(b.sub(b.convert(x, DType.I32), 3), rhs)

    module = build(multiply, tensor(20, 333, dtype=DType.U8))
    assert_gpu_agrees(
        gpu, module, [np.full((20, 333), 255, np.uint8)], [sample(20, 333, dtype=DType.U8)]
    )


def attend(b, q, k, v, mask):
    scores = b.add(b.contract(q, b.transpose(k, [0, 2, 1])), mask)
    return b.contract(softmax(b, scores, [2]), v)


def attention_inputs(batch, m, n, depth):
    keys = sample(batch, n, depth)
    return [sample(batch, m, depth) / 2, keys, keys[..., ::-1] + 1, sample(m, n)]


@pytest.mark.parametrize("depth", [10, 80])
def test_attention_of_any_length_is_one_kernel(gpu, depth):
    keys = tensor(3, N, depth)
    module = build(attend, tensor(3, M, depth), keys, keys, tensor(M, N))
    sizes = [(1, 1), (2, 131), (7, 0), (16, 64), (33, 65), (17, 700)]
    # With more blocks than may be resident, each takes several turns.
    sizes += [(870, 610)] * (depth == 10)
    calls = (attention_inputs(3, m, n, depth) for m, n in sizes)
    model = assert_gpu_agrees(gpu, module, *calls, target=SMALL_GPU)
    assert len(model.program.kernels) == 1
    assert_launched(gpu, "attend", "attend_long")


@pytest.mark.parametrize("length", [20, 100, 77])
def test_attention_of_a_fixed_length(gpu, length):
    keys = tensor(2, length, 32)
    module = build(attend, tensor(2, 19, 32), keys, keys, tensor(19, length))
    assert_gpu_agrees(gpu, module, attention_inputs(2, 19, length, 32))
    assert_launched(gpu, "attend")


@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_weights_are_widened_as_they_are_read(gpu, bits):
    words = words_of(sample(96, 44, dtype=DType.I8) >> (8 - bits), bits)

    def multiply(b, x):
        stored = [b.constant(words), b.constant(sample(3, 44, dtype=DType.F16))]
        return b.contract(x, b.emit(ops.Dequantize, stored))

    assert_gpu_agrees(gpu, build(multiply, tensor(M, 96)), [sample(1, 96)], [sample(9, 96)])
