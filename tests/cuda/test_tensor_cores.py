"""Products of 16-bit floats and of TF32, on each generation of tensor cores."""

import numpy as np
import pytest
from support.cuda_programs import (
    assert_gpu_agrees,
    assert_launched,
    load_on_gpu,
    ptx_of,
    sample,
    tensor,
)
from support.programs import assert_close, build, lowered, module_bytes

import eyas
from eyas.compiler.graph import ops
from eyas.compiler.graph.composites.attention import attend, merge_heads, split_heads
from eyas.compiler.graph.interpreter import interpret
from eyas.compiler.ir.dims import symbol
from eyas.format.dtypes import DType

M, K, N = map(symbol, "mkn")
F16, BF16, F32 = DType.F16, DType.BF16, DType.F32
# Each target with a type that it multiplies, and the instruction for that.
GENERATIONS = [
    ("cuda:sm_75", F16, "mma.sync.aligned.m16n8k8"),
    ("cuda:sm_80", BF16, "mma.sync.aligned.m16n8k16"),
    ("cuda:sm_90", F16, "wgmma"),
]
on_each_generation = pytest.mark.parametrize(("target", "dtype", "instruction"), GENERATIONS)
# One rounding of the result.
ROUNDING = {F16: 1e-3, BF16: 8e-3}


def assert_uses(model, instruction):
    assert any(instruction in ptx for ptx in ptx_of(model).values())


def assert_cpu_variant_agrees(module, target, calls, tolerance):
    """It shares the GPU's dispatches."""
    model = eyas.load(module_bytes(module, [target, "llvm-cpu"]))
    for arguments in calls:
        assert_close(model(*arguments), interpret(module.functions[0], arguments)[0], tolerance)


def wide_product(b, x, y):
    """The sums are then compared before they are rounded."""
    return b.contract(b.convert(x, F32), b.convert(y, F32))


@on_each_generation
@pytest.mark.parametrize(("depth", "columns"), [(328, 264), (45, 37)])
def test_weights_with_an_epilogue(gpu, target, dtype, instruction, depth, columns):
    weights, bias = sample(depth, columns, dtype=dtype), sample(columns, dtype=dtype)

    def layer(b, x, residual):
        return b.add(b.add(b.contract(x, b.constant(weights)), b.constant(bias)), residual)

    module = build(layer, tensor(M, depth, dtype=dtype), tensor(M, columns, dtype=dtype))
    calls = [[sample(m, n, dtype=dtype) for n in (depth, columns)] for m in (0, 1, 17, 65, 257)]
    tolerance = 3 * ROUNDING[dtype]
    assert_uses(
        assert_gpu_agrees(gpu, module, *calls, target=target, tolerance=tolerance), instruction
    )
    assert_cpu_variant_agrees(module, target, calls, tolerance)


@on_each_generation
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_two_variable_operands(gpu, target, dtype, instruction, transposed, is_dynamic):
    def multiply(b, x, y):
        return wide_product(b, x, b.transpose(y, [0, 2, 1]) if transposed else y)

    order = slice(None, None, -1 if transposed else 1)
    m, k, n = (M, K, N) if is_dynamic else (70, 200, 136)
    module = build(multiply, tensor(2, m, k, dtype=dtype), tensor(2, *(k, n)[order], dtype=dtype))
    sizes = [(1, 1, 1), (3, 0, 5), (2, 1601, 33), (67, 65, 131)] if is_dynamic else [(m, k, n)]
    calls = [
        [sample(2, m, k, dtype=dtype), sample(2, *(k, n)[order], dtype=dtype)] for m, k, n in sizes
    ]
    assert_uses(assert_gpu_agrees(gpu, module, *calls, target=target), instruction)
    assert_cpu_variant_agrees(module, target, calls, 1e-4)


def test_a_later_gpu_takes_no_warpgroup_code(emulated):
    emulated.capability = (12, 0)
    module = build(wide_product, tensor(200, 64, dtype=F16), tensor(64, 136, dtype=F16))
    arguments = [sample(200, 64, dtype=F16), sample(64, 136, dtype=F16)]
    assert_uses(assert_gpu_agrees(emulated, module, arguments, target="cuda:sm_90"), "wgmma")
    loaded = emulated.examples["cuModuleLoadData"][0]
    assert b"mma.sync" in loaded and b"wgmma" not in loaded


@on_each_generation
@pytest.mark.parametrize(
    ("channels", "features", "groups", "size", "stride", "padding"),
    [(3, 64, 1, 7, 2, 3), (64, 72, 1, 3, 1, 1), (48, 36, 2, 3, 2, 2)],
)
def test_convolution(
    gpu, target, dtype, instruction, channels, features, groups, size, stride, padding
):
    filter = sample(size, size, channels // groups, features, dtype=dtype)
    window = ops.Window((size,) * 2, (stride,) * 2, (1, 1), (padding,) * 2, (padding,) * 2)
    module = build(
        lambda b, x: b.convolve(x, b.constant(filter), window, groups),
        tensor(K, M, N, channels, dtype=dtype),
    )
    calls = [[sample(*shape, channels, dtype=dtype)] for shape in [(1, 1, 1), (2, 9, 14)]]
    assert_gpu_agrees(gpu, module, *calls, target=target, tolerance=ROUNDING[dtype])
    assert_cpu_variant_agrees(module, target, calls, ROUNDING[dtype])


def masked_attention(b, q, k, v, mask):
    return b.convert(attend(b, q, k, v, 0.25, bias=mask).output, q.dtype)


@pytest.mark.parametrize(("target", "dtype"), [generation[:2] for generation in GENERATIONS])
@pytest.mark.parametrize(("keys", "depth"), [(N, 32), (197, 64), (50, 20), (300, 16), (20, 136)])
def test_attention(gpu, target, dtype, keys, depth):
    shapes = [(1, 2, M, depth), (1, 2, keys, depth), (1, 2, keys, depth)]
    module = build(
        masked_attention, *(tensor(*shape, dtype=dtype) for shape in shapes), tensor(M, keys)
    )
    sizes = [(1, 1), (7, 0), (70, 128), (17, 129), (1, 700)] if keys is N else [(67, keys)]
    calls = []
    for m, n in sizes:
        k = sample(1, 2, n, depth, dtype=dtype)
        calls.append([sample(1, 2, m, depth, dtype=dtype), k, k[..., ::-1], sample(m, n)])
    tolerance = 2 * ROUNDING[dtype]
    model = assert_gpu_agrees(gpu, module, *calls, target=target, tolerance=tolerance)
    assert len(model.program.kernels) == 1
    if keys is N:
        assert_launched(gpu, "attend_kept", "attend_chunks")
    assert_cpu_variant_agrees(module, target, calls, tolerance)


@pytest.mark.parametrize("dtype", [F16, F32])
def test_queries_keys_and_values_are_one_product(gpu, dtype):
    weights = sample(3, 48, 96, dtype=dtype) / dtype.numpy.type(8)
    biases = sample(3, 96, dtype=dtype)

    def layer(b, x):
        q, k, v = (b.contract(x, b.constant(matrix)) for matrix in weights)
        q, v = b.add(q, b.constant(biases[0])), b.add(v, b.constant(biases[2]))
        q, k, v = (split_heads(b, part, 3) for part in (q, k, v))
        output = attend(b, b.mul(q, 0.375), b.mul(k, 0.375), v, 1).output
        return merge_heads(b, b.convert(output, dtype))

    module = build(layer, tensor(2, M, 48, dtype=dtype))
    calls, tolerance = [[sample(2, 21, 48, dtype=dtype)]], 4 * ROUNDING.get(dtype, 2.5e-5)
    model = assert_gpu_agrees(gpu, module, *calls, tolerance=tolerance)
    assert len(model.program.kernels) == 2
    assert_cpu_variant_agrees(module, "cuda", calls, tolerance)


@pytest.mark.parametrize("is_weights", [False, True])
def test_tf32_only_when_asked_for(gpu, is_weights):
    x, y = np.abs(sample(70, 200)), np.abs(sample(200, 72))
    module = build(
        lambda b, x, given: b.contract(x, b.constant(y) if is_weights else given),
        tensor(70, 200),
        tensor(200, 72),
    )
    exact = x.astype(np.float64) @ y
    plain, rounded = (
        load_on_gpu(module, target=target)(x, y) / exact - 1
        for target in ("cuda:sm_80", "cuda:sm_80,tf32")
    )
    assert np.abs(plain).max() < 2e-6 < np.abs(rounded).max() < 3e-4
    # Cutting the operands short would make every sum too small, by about 7e-4.
    assert abs(rounded.mean()) < 2e-5


@pytest.mark.parametrize(
    ("target", "message"),
    [("cuda:sm_75,tf32", "sm_75 has no TF32"), ("cuda:sm_90,tf23", "GPU option called 'tf23'")],
)
def test_options_that_cannot_be_had(target, message):
    with pytest.raises(eyas.ArgumentError, match=message):
        module_bytes(build(lambda b, x: b.add(x, 1), tensor(3)), [target])


@pytest.mark.parametrize("has_activation", [False, True])
def test_products_merge_unless_that_costs_an_epilogue(gpu, has_activation):
    def layer(b, x):
        first, second = (b.contract(x, b.constant(sample(20, n))) for n in (32, 48))
        return [first, b.maximum(second, 0) if has_activation else second]

    module = build(layer, tensor(M, 20))
    products = lowered(module, ["cuda"], "graph").functions[0].body.ops(ops.Contract)
    assert [op.result.shape[-1] for op in products] == ([32, 48] if has_activation else [80])
    assert_gpu_agrees(gpu, module, [sample(7, 20)])
