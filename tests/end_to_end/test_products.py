"""Matmul, convolution and attention at sizes that cross the cache blocks as well as the tiles."""

import numpy as np
import pytest
from support.programs import assert_all_agree, build, lowered

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.graph.composites.normalization import softmax
from eyas.compiler.ir.dims import symbol
from eyas.compiler.ir.types import TensorType
from eyas.compiler.targets.llvm_cpu.description import runnable_here
from eyas.format.dtypes import DType

M, K, N = map(symbol, "mkn")
TARGETS = [f"llvm-cpu:{cpu.name}" for cpu in runnable_here()]
numbers = np.random.default_rng(0)


def tensor(*shape, dtype=DType.F32):
    return TensorType(shape, dtype)


def sample(*shape, dtype=DType.F32):
    if dtype.is_float:
        return numbers.standard_normal(shape).astype(dtype.numpy)
    low, high = dtype.integer_range
    return numbers.integers(low, high, shape, dtype.numpy, endpoint=True)


def products_in(module):
    """For a CPU with no dot of bytes, whatever this one has."""
    flow = lowered(module, ["llvm-cpu:x86-64-v3"], until="flow")
    kernels = [op for op in flow.walk() if isinstance(op, KernelFunction)]
    found = [op for k in kernels for op in k.body if isinstance(op, ops.Contract | ops.Convolve)]
    return [tuple(value.dtype for value in (*op.operands, op.result)) for op in found]


@pytest.mark.parametrize(
    ("k", "n"), [(1, 2), (5, 24), (64, 33), (769, 16), (1700, 150), (40, 4000)]
)
def test_packed_weights_with_an_epilogue(k, n):
    weights, bias = sample(k, n), sample(n)
    module = build(
        lambda b, x: b.maximum(b.add(b.contract(x, b.constant(weights)), b.constant(bias)), 0),
        tensor(M, k),
    )
    assert_all_agree(module, *([sample(m, k)] for m in (0, 1, 2, 7, 13, 101, 400)))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [DType.F32, DType.F64, DType.I32, DType.I64, DType.I8])
def test_two_variable_operands(transposed, dtype):
    def multiply(b, x, y):
        return b.contract(x, b.transpose(y, [0, 2, 1]) if transposed else y)

    order = slice(None, None, -1 if transposed else 1)
    module = build(multiply, tensor(2, M, K, dtype=dtype), tensor(2, *(K, N)[order], dtype=dtype))
    sizes = [(1, 1, 1), (3, 0, 5), (1, 900, 70), (50, 801, 140), (17, 9, 15)]
    calls = (
        [sample(2, m, k, dtype=dtype), sample(2, *(k, n)[order], dtype=dtype)] for m, k, n in sizes
    )
    assert_all_agree(module, *calls)


@pytest.mark.parametrize(
    ("channels", "features", "groups", "size", "stride", "padding"),
    [(3, 40, 1, 7, 2, 3), (200, 70, 1, 3, 1, 1), (96, 48, 2, 3, 2, 1), (44, 44, 44, 5, 1, 2)],
)
def test_convolution_of_any_image_size(channels, features, groups, size, stride, padding):
    filter = sample(size, size, channels // groups, features)
    window = ops.Window((size,) * 2, (stride,) * 2, (1, 1), (padding,) * 2, (padding,) * 2)
    module = build(
        lambda b, x: b.convolve(x, b.constant(filter), window, groups), tensor(K, M, N, channels)
    )
    shapes = [(1, 1, 1), (2, 9, 14), (1, 30, 23)]
    assert_all_agree(module, *([sample(*shape, channels)] for shape in shapes))


@pytest.mark.parametrize("depth", [16, 24, 80])
def test_attention_is_one_kernel(depth):
    def attend(b, q, k, v, mask):
        scores = b.add(b.contract(q, b.transpose(k, [0, 2, 1])), mask)
        return b.contract(softmax(b, scores, [2]), v)

    keys = tensor(3, N, depth)
    module = build(attend, tensor(3, M, depth), keys, keys, tensor(M, N))
    calls = (
        [sample(3, m, depth), sample(3, n, depth), sample(3, n, depth), sample(m, n)]
        for m, n in [(1, 1), (1, 40), (2, 131), (7, 0), (61, 37), (130, 300)]
    )
    assert len(assert_all_agree(module, *calls).program.kernels) == 1


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize(("group", "depth"), [(1, 64), (3, 20), (8, 70)])
def test_a_few_queries_over_repeated_key_heads_are_one_kernel(target, group, depth):
    def attend(b, q, k, v, mask):
        k, v = (
            b.reshape(
                b.broadcast_to(b.reshape(x, (2, 1, N, depth)), (2, group, N, depth)),
                (2 * group, N, depth),
            )
            for x in (k, v)
        )
        scores = b.add(b.contract(q, b.transpose(k, [0, 2, 1])), mask)
        return b.contract(softmax(b, scores, [2]), v)

    keys = tensor(2, N, depth)
    module = build(attend, tensor(2 * group, 1, depth), keys, keys, tensor(N))
    calls = [
        [sample(2 * group, 1, depth), sample(2, n, depth), sample(2, n, depth), sample(n)]
        for n in (0, 1, 127, 128, 129, 1000, 40)
    ]
    calls[-1][1][0, 17, 3] = np.nan  # All of that head's results are NaN, and no others.
    assert len(assert_all_agree(module, *calls, target=target).program.kernels) == 1


def test_a_value_kept_for_its_row_is_not_read_for_another_row():
    def skew(b, x):
        y = b.add(b.mul(b.add(x, 1), x), x)
        return b.add(b.sub(y, b.reduce("max", y, [1], keep=True)), b.transpose(y, [1, 0]))

    assert_all_agree(build(skew, tensor(N, N)), [sample(40, 40)])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("k", [33, 2000])
def test_integer_products_are_exact_at_the_extremes(target, constant, k):
    weights = sample(k, 35, dtype=DType.I8)
    weights[:, 0] = -128

    def multiply(b, x, w):
        rhs = b.convert(b.constant(weights) if constant else w, DType.I32)
        return b.contract(b.sub(b.convert(x, DType.I32), 3), rhs)

    module = build(multiply, tensor(M, k, dtype=DType.U8), tensor(k, 35, dtype=DType.I8))
    assert products_in(module) == [(DType.I16, DType.I8 if constant else DType.I16, DType.I32)]
    inputs = np.full((1, k), 255, np.uint8), sample(20, k, dtype=DType.U8)
    assert_all_agree(module, *([x, weights] for x in inputs), target=target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [DType.U8, DType.I8])
@pytest.mark.parametrize(("limit", "lhs"), [(64, DType.U8), (65, DType.I16)])
def test_seven_bit_weights_take_bytes_and_stay_exact(target, dtype, limit, lhs):
    weights = numbers.integers(-limit, limit, (3, 3, 7, 35), np.int8, endpoint=True)
    weights[..., 0], weights[..., 1] = limit, -limit
    window = ops.Window((3, 3), (1, 2), (1, 1), (1, 0), (1, 2))

    def multiply(b, x, zero_point):
        wide, w = b.convert(x, DType.I32), b.convert(b.constant(weights), DType.I32)
        matrix = b.convert(b.constant(weights[0, 0]), DType.I32)
        product = b.contract(b.sub(wide, b.convert(zero_point, DType.I32)), matrix)
        return product, b.convolve(b.sub(wide, 5), w, window)

    module = build(multiply, tensor(1, M, N, 7, dtype=dtype), tensor(dtype=dtype))
    assert products_in(module) == [(lhs, DType.I8, DType.I32)] * 2
    extreme = np.full((1, 3, 4, 7), dtype.integer_range[1], dtype.numpy)
    inputs = extreme, sample(1, 9, 12, 7, dtype=dtype)
    assert_all_agree(module, *([x, sample(dtype=dtype)] for x in inputs), target=target)


@pytest.mark.parametrize(
    ("targets", "lhs"),
    [
        (["x86-64-v4-vnni"], DType.U8),
        (["aarch64-dotprod"], DType.I8),
        (["x86-64-v4-vnni", "x86-64-v3"], DType.I16),
        (["x86-64-v4-vnni", "aarch64-dotprod"], DType.I16),
    ],
)
def test_eight_bit_weights_take_bytes_if_all_targets_have_one_dot(targets, lhs):
    weights = np.arange(-128, 128, dtype=np.int8).reshape(8, 32)
    module = build(
        lambda b, x: b.contract(
            b.sub(b.convert(x, DType.I32), 9), b.convert(b.constant(weights), DType.I32)
        ),
        tensor(M, 8, dtype=DType.U8),
    )
    graph = lowered(module, [f"llvm-cpu:{name}" for name in targets], until="graph")
    assert [op.lhs.dtype for op in graph.walk() if isinstance(op, ops.Contract)] == [lhs]
    # IR that was stopped there is right on any other CPU too.
    assert_all_agree(graph, [sample(7, 8, dtype=DType.U8)], target=TARGETS[-1])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("depth", [64, 112, 4160])
@pytest.mark.parametrize("convolves", [False, True])
def test_sums_in_16_bits_stay_exact_on_both_sides_of_their_bound(target, depth, convolves):
    # Columns of one weight meet rows of one value, which is when the bound is tight. The first sum
    # that does not fit is 32 terms of 32 x 32, or in a convolution 16 of 64 x 32.
    weights = numbers.integers(-20, 20, (depth, 150), np.int8, endpoint=True)
    weights[:, 0], weights[:, 17], weights[:, 40], weights[:, 70] = 32, -32, 31, 64

    def multiply(b, x):
        lhs, rhs = b.convert(x, DType.I32), b.convert(b.constant(weights), DType.I32)
        if not convolves:
            return b.contract(lhs, rhs)
        window = ops.Window((1,), (1,), (1,), (0,), (0,))
        return b.convolve(b.insert_unit_dims(lhs, [0]), b.insert_unit_dims(rhs, [0]), window)

    module = build(multiply, tensor(M, depth, dtype=DType.U8))
    calls = [[sample(41, depth, dtype=DType.U8)], [sample(203, depth, dtype=DType.U8) // 16 + 200]]
    for distance in 17, 31, 32, 33, 34, 63, 64, 65, 100:
        x = np.full((38, depth), 128, np.uint8)
        x[3, -64:], x[30, -64:] = 128 + distance, 128 - distance
        calls.append([x])
    assert_all_agree(module, *calls, target=target)


@pytest.mark.parametrize("channels", [3, 70])
def test_dequantised_convolution_runs_on_integers(channels):
    weights, scales = sample(3, 3, channels, 50, dtype=DType.I8), np.abs(sample(50))
    window = ops.Window((3, 3), (1, 1), (1, 1), (1, 1), (1, 1))

    def convolve(b, x):
        real = b.mul(b.sub(b.convert(x, DType.F32), 120), 0.03)
        filter = b.mul(b.convert(b.constant(weights), DType.F32), b.constant(scales))
        return b.convolve(real, filter, window)

    module = build(convolve, tensor(1, M, N, channels, dtype=DType.U8))
    assert products_in(module) == [(DType.I16, DType.I8, DType.I32)]
    assert_all_agree(module, [sample(1, 9, 12, channels, dtype=DType.U8)])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.I8])
def test_narrow_weights_stay_narrow(target, dtype):
    weights = sample(70, 40, dtype=dtype)
    module = build(
        lambda b, x: b.contract(x, b.convert(b.constant(weights), DType.F32)), tensor(M, 70)
    )
    assert products_in(module) == [(DType.F32, dtype, DType.F32)]
    assert_all_agree(module, [sample(1, 70)], [sample(9, 70)], target=target)


def test_a_scale_that_varies_along_the_depth_stays_in_front_of_the_sum():
    weights, scales = sample(70, 40, dtype=DType.I8), sample(70, 1)
    module = build(
        lambda b, x: b.contract(
            x, b.mul(b.convert(b.constant(weights), DType.F32), b.constant(scales))
        ),
        tensor(M, 70),
    )
    assert products_in(module) == [(DType.F32,) * 3]
    assert_all_agree(module, [sample(9, 70)])
