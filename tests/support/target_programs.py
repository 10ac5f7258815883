"""Programs that reach what differs between CPUs: tiles, integer products, conversions, scalar ops.

Each gives a module in graph IR and the arguments of some calls.
"""

import functools

import numpy as np
from support.edge_values import NARROW_FLOATS, REAL_TYPES, all_values, edge_values
from support.programs import build

from eyas.compiler.graph import ops
from eyas.compiler.graph.composites.normalization import softmax
from eyas.compiler.graph.scalar_ops import SCALAR_OPS
from eyas.compiler.ir.dims import symbol
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType

M, K, N = map(symbol, "mkn")


def tensor(*shape, dtype=DType.F32):
    return TensorType(shape, dtype)


def sample(*shape, dtype=DType.F32):
    numbers = np.random.default_rng(shape)
    if dtype.is_float:
        return numbers.standard_normal(shape).astype(dtype.numpy)
    return numbers.integers(*dtype.integer_range, shape, dtype.numpy, endpoint=True)


def packed_products():
    def multiply(b, x):
        types = DType.F32, DType.F16, DType.BF16, DType.I8
        weights = (b.convert(b.constant(sample(900, 75, dtype=t)), DType.F32) for t in types)
        return [b.maximum(b.contract(x, w), 0) for w in weights]

    return build(multiply, tensor(M, 900)), [[sample(m, 900)] for m in (1, 31)]


def variable_products():
    def multiply(b, x, y):
        return [b.contract(x, y), b.contract(b.convert(x, DType.F64), b.convert(y, DType.F64))]

    calls = [[sample(m, k), sample(k, n)] for m, k, n in [(1, 300, 70), (29, 801, 67), (3, 0, 5)]]
    return build(multiply, tensor(M, K), tensor(K, N)), calls


def integer_products():
    weights = sample(333, 35, dtype=DType.I8)
    weights[:, 0] = -128

    def multiply(b, x, w):
        lhs = b.sub(b.convert(x, DType.I32), 3)
        return [b.contract(lhs, b.convert(rhs, DType.I32)) for rhs in (w, b.constant(weights))]

    module = build(multiply, tensor(M, 333, dtype=DType.U8), tensor(333, 35, dtype=DType.I8))
    inputs = np.full((1, 333), 255, np.uint8), sample(20, 333, dtype=DType.U8)
    return module, [[x, weights] for x in inputs]


def byte_products():
    """With weights of 8 bits and of 7, from bytes with a sign and without."""
    weights = sample(3, 3, 68, 70, dtype=DType.I8)
    weights[..., 0], weights[..., 1] = -128, 127
    window = ops.Window((3, 3), (1, 1), (1, 1), (1, 1), (1, 1))

    def multiply(b, x):
        results = []
        for bytes_ in x, b.bitcast(x, DType.I8):
            lhs = b.sub(b.convert(bytes_, DType.I32), 3)
            for w in weights, weights // 2:
                filter, matrix = (b.convert(b.constant(v), DType.I32) for v in (w, w[0, 0]))
                results += [b.convolve(lhs, filter, window), b.contract(lhs, matrix)]
        return results

    noise = sample(1, 5, 9, 68, dtype=DType.U8)
    inputs = np.full((1, 1, 1, 68), 255, np.uint8), noise, noise // 32
    return build(multiply, tensor(1, M, N, 68, dtype=DType.U8)), [[x] for x in inputs]


def convolutions():
    def convolve(b, x):
        results = []
        # Direct, by Winograd's method, and depthwise.
        for size, stride, groups, features in (3, 2, 1, 40), (3, 1, 1, 140), (5, 1, 70, 70):
            window = ops.Window((size,) * 2, (stride,) * 2, (1, 1), *[(size // 2,) * 2] * 2)
            filter = b.constant(sample(size, size, 70 // groups, features))
            results.append(b.convolve(x, filter, window, groups))
        return results

    return build(convolve, tensor(1, M, N, 70)), [[sample(1, 9, 14, 70)]]


def channels_first(shape, features, window, groups):
    filter = sample(*window.sizes, shape[1] // groups, features)

    def convolve(b, x):
        y = b.convolve(b.move_axis(x, 1, -1), b.constant(filter), window, groups)
        return b.maximum(b.move_axis(y, -1, 1), -1)

    return build(convolve, tensor(*shape))


def planes():
    window = ops.Window((3, 3), (1, 2), (2, 1), (1, 1), (0, 2))
    return channels_first((1, 6, M, N), 14, window, 2), [[sample(1, 6, 9, 151)]]


def bands():
    def block(b, x):
        point, square = (ops.Window((n, n), (1, 1), (1, 1), *[(n // 2,) * 2] * 2) for n in (1, 3))
        wide = b.maximum(b.convolve(x, b.constant(sample(1, 1, 20, 90)), point), 0)
        return b.convolve(wide, b.constant(sample(3, 3, 1, 90)), square, 90)

    return build(block, tensor(1, M, N, 20)), [[sample(1, 9, 14, 20)]]


def attention():
    def attend(b, q, k, v):
        return b.contract(softmax(b, b.contract(q, b.transpose(k, [0, 2, 1])), [2]), v)

    calls = [
        [sample(2, m, 24), sample(2, n, 24), -sample(2, n, 24)] for m, n in [(1, 40), (61, 37)]
    ]
    return build(attend, tensor(2, M, 24), *[tensor(2, N, 24)] * 2), calls


def conversions():
    """From each type, and to each, by way of f32."""
    others = [dtype for dtype in REAL_TYPES if dtype is not DType.F32]

    def convert(b, wide, *values):
        return [*(b.convert(wide, t) for t in others), *(b.convert(x, DType.F32) for x in values)]

    narrow = (all_values(t)[:: 1 if t.bits <= 8 else 61].astype(np.float32) for t in NARROW_FLOATS)
    floats = np.concatenate([edge_values(DType.F32), *narrow])
    with np.errstate(all="ignore"):
        arguments = [np.concatenate([floats, floats * 1.0625]), *map(edge_values, others)]
    return build(convert, *(tensor(len(x), dtype=DType.of(x.dtype)) for x in arguments)), [
        arguments
    ]


def scalar_ops(dtype):
    """Each, on pairs of edge values."""
    chosen = [op for op in SCALAR_OPS.values() if dtype.kind in op.kinds and op.arity < 3]
    x, y = map(np.ravel, np.meshgrid(*[edge_values(dtype)[::3]] * 2))

    def apply(b, first, second):
        # One is defined only up to 0. The other's error is relative to its result only from 0 on.
        size = b.apply("abs", first)
        firsts = {"exp_nonpositive": b.apply("neg", size), "gelu": size}
        return [
            b.apply(op.name, *[firsts.get(op.name, first), second][: op.arity]) for op in chosen
        ]

    return build(apply, *[tensor(len(x), dtype=dtype)] * 2), [[x, y]]


SUMS = {
    program.__name__: program
    for program in (
        packed_products,
        variable_products,
        integer_products,
        byte_products,
        convolutions,
        planes,
        bands,
        attention,
    )
}
POINTWISE = {
    "conversions": conversions,
    **{f"ops_{t}": functools.partial(scalar_ops, t) for t in (DType.F32, DType.I8, DType.I64)},
}
