import numpy as np
import pytest
from support.programs import assert_all_agree, assert_close, build, lowered, module_bytes

import eyas
from eyas.compiler.graph import ops
from eyas.compiler.graph.composites import indexing
from eyas.compiler.graph.interpreter import interpret
from eyas.compiler.graph.ops.quantized import words_of
from eyas.compiler.graph.quantizer import round_by_groups
from eyas.compiler.ir import dims
from eyas.compiler.ir.types import TensorType
from eyas.compiler.targets.llvm_cpu.description import runnable_here
from eyas.format.dtypes import DType

RNG = np.random.default_rng(0)
ROWS = dims.symbol("rows")


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("cpu", [cpu.name for cpu in runnable_here()][:2])
@pytest.mark.parametrize(
    ("bits", "depth", "columns", "group", "scale_type"),
    [
        (8, 64, 33, 32, DType.BF16),
        (4, 96, 24, 32, DType.F32),
        (4, 16, 70, 8, DType.F16),
        (8, 1280, 17, 128, DType.F32),
        (4, 2112, 300, 48, DType.BF16),
    ],
)
def test_products_with_weights_in_groups(cpu, bits, depth, columns, group, scale_type):
    limit = 1 << bits - 1
    integers = RNG.integers(-limit, limit, (depth, columns))
    scales = normal(depth // group, columns).astype(scale_type.numpy)

    def program(b, x, ids):
        parts = [b.constant(words_of(integers, bits)), b.constant(scales)]
        weights = b.emit(ops.Dequantize, parts)
        return b.maximum(b.contract(x, weights), 0), indexing.take(b, weights, ids, 1)

    module = build(program, TensorType((ROWS, depth), DType.F32), TensorType((3,), DType.I64))
    ids = np.array([columns - 1, 0, 9])
    calls = [[normal(rows, depth), ids] for rows in (0, 1, 2, 3, 20)]
    model = assert_all_agree(module, *calls, target=f"llvm-cpu:{cpu}")
    weights = integers * np.repeat(scales.astype(np.float32), group, 0)
    assert_close(model(*calls[1])[1], weights[:, ids].astype(np.float32))


def tied_model(table, weights=""):
    def program(b, ids):
        constant = b.constant(table)
        return b.contract(indexing.take(b, constant, ids, 0), b.transpose(constant, (1, 0)))

    module = build(program, TensorType((ROWS,), DType.I64))
    module.weights = weights
    return module


@pytest.mark.parametrize("shape", [(1001, 96), (200, 1100)])
@pytest.mark.parametrize(
    ("origin", "element_bytes"), [(DType.F32, 4), (DType.BF16, 2), (DType.F16, 2)]
)
def test_tied_embeddings_are_stored_once_and_as_narrow_as_loses_nothing(
    shape, origin, element_bytes
):
    table = normal(*shape).astype(origin.numpy).astype(np.float32)
    module, ids = tied_model(table), np.array([shape[0] - 1, 0, 17])
    assert_all_agree(module, [ids], [ids[:1]], tolerance=1e-5)
    (variant,) = eyas.load(module_bytes(module)).program.variants
    (extent,) = set(variant.constants)
    assert extent.size_bytes == pytest.approx(table.size * element_bytes, rel=0.05)


def test_one_weight_that_needs_f32_keeps_them_all_f32():
    table = np.ones((512, 1024), np.float32).cumsum(1) % 7
    table[-1, -1] = 1 + 2**-20
    constants = lowered(tied_model(table), until="graph").functions[0].body.ops(ops.Constant)
    assert {op.result.dtype for op in constants} == {DType.F32}


@pytest.mark.parametrize(("weights", "bits", "error"), [("int8", 8.5, 0.007), ("int4", 4.5, 0.09)])
def test_weights_are_quantised_when_asked(weights, bits, error):
    matrix, x = normal(256, 512), normal(5, 256)
    module = build(
        lambda b, x: b.contract(x, b.constant(matrix)), TensorType((ROWS, 256), DType.F32)
    )
    module.weights = weights
    model = eyas.load(module_bytes(module))
    assert sum(e.size_bytes for e in model.program.variants[0].constants) == matrix.size * bits / 8
    assert 0 < relative_error(model(x), x @ matrix) < error


def test_filters_odd_depths_and_embeddings_get_8_bits():
    filter, matrix, table = normal(3, 3, 40, 50), normal(50, 400), normal(100, 288)
    window = ops.Window((3, 3), (1, 1), (1, 1), (1, 1), (1, 1))

    def program(b, x, ids):
        y = b.contract(b.convolve(x, b.constant(filter), window), b.constant(matrix))
        return y, indexing.take(b, b.constant(table), ids, 0)

    module = build(program, TensorType((1, 6, 6, 40), DType.F32), TensorType((2,), DType.I64))
    arguments = [normal(1, 6, 6, 40), np.array([99, 3])]
    expected = interpret(module.functions[0], arguments)
    module.weights = "int4"
    model = eyas.load(module_bytes(module))
    for actual, wanted in zip(model(*arguments), expected, strict=True):
        assert 0 < relative_error(actual, wanted) < 0.02
    stored = sum(extent.size_bytes for extent in model.program.variants[0].constants)
    assert stored < 1.3 * (filter.size + matrix.size + table.size)


@pytest.mark.parametrize("bits", [4, 8])
def test_rounding_takes_zeros_and_any_magnitude_but_no_infinity(bits):
    matrix = normal(64, 4) * np.array([0, 1e-30, 1, 1e30], np.float32)
    integers, scales = round_by_groups(matrix, 32, bits)
    restored = integers * np.repeat(scales.astype(np.float64), 32, 0)
    assert (np.abs(restored - matrix) <= np.abs(matrix).max(0) * 2.1 / (1 << bits)).all()
    matrix[5, 2] = np.inf
    assert round_by_groups(matrix, 32, bits) is None
