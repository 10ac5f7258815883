"""The scalar ops that have one right answer give that of their NumPy definition."""

import re
from fractions import Fraction

import numpy as np
import pytest
from support.edge_values import REAL_TYPES, edge_values
from support.kernels import Elementwise, Kernels, assert_same, build_unit, scalar_op

from eyas.compiler.graph.scalar_ops import SCALAR_OPS
from eyas.compiler.targets.kernel.scalars import register_type, storage_type
from eyas.compiler.targets.llvm_cpu import llvm
from eyas.compiler.targets.llvm_cpu.description import DESCRIPTIONS, runnable_here
from eyas.errors import UnsupportedModelError
from eyas.format.dtypes import DType

EXACT_ON_FLOATS = (
    *("add", "sub", "mul", "div", "rem", "min", "max", "neg", "abs", "copysign", "sqrt"),
    *("floor", "ceil", "trunc", "round_even", "eq", "ne", "lt", "le", "select"),
)
# All narrow floats share f32's arithmetic, and test_conversions.py covers the rest of each.
TYPES = [t for t in REAL_TYPES if not t.is_float or t.bits >= 16 or t is DType.F8E4M3FN]

on_each_cpu = pytest.mark.parametrize("cpu", runnable_here(), ids=lambda cpu: cpu.name)


def exact_ops(dtype):
    names = EXACT_ON_FLOATS if dtype.is_float else SCALAR_OPS
    return [name for name in names if dtype.kind in SCALAR_OPS[name].kinds]


def check(name, found, operands):
    expected = SCALAR_OPS[name].evaluate(operands)
    if name in ("min", "max"):
        with np.errstate(invalid="ignore"):
            expected = np.where(
                (operands[0] == 0) & (operands[1] == 0) & (found == 0), found, expected
            )
    assert_same(found, expected, operands, name)


@on_each_cpu
@pytest.mark.parametrize("lanes", [1, None], ids=["scalar", "vector"])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_pair_of_edge_values(cpu, lanes, dtype):
    kernels = Kernels({name: scalar_op(name, dtype) for name in exact_ops(dtype)}, cpu, lanes)
    x, y = map(np.ravel, np.meshgrid(edge_values(dtype), edge_values(dtype)))
    for name in exact_ops(dtype):
        operands = [np.arange(len(x)) % 3 == 0, x, y][-SCALAR_OPS[name].arity :]
        check(name, kernels.run(name, *operands), operands)


def with_constant(name, dtype, number, position):
    def emit(scalars, x):
        operands = [x]
        operands.insert(position, scalars.constant(dtype, number))
        return scalars.apply(name, dtype, *operands)

    return Elementwise((dtype,), scalar_op(name, dtype).result, emit)


@pytest.mark.parametrize(
    ("dtype", "names", "numbers"),
    [
        (DType.I32, "div rem pow shift_left shift_right lt", [0, -1, 3, 40, -(2**31)]),
        (DType.U8, "div rem pow shift_left shift_right lt max", [0, 3, 200, 255]),
        (DType.U64, "div rem le", [2**63, 2**64 - 1]),
        (DType.I4, "div mul pow", [-8, -1, 7]),
        (DType.BOOL, "lt le eq min xor", [0, 1]),
        (DType.F32, "min max div", [0, 6, -np.inf, np.nan]),
        (DType.BF16, "mul", [0.1]),
    ],
    ids=str,
)
def test_a_known_scalar_next_to_a_vector(dtype, names, numbers):
    keys = [(name, n, position) for name in names.split() for n in numbers for position in (0, 1)]
    functions = {key: with_constant(key[0], dtype, *key[1:]) for key in keys}
    kernels = Kernels(functions, runnable_here()[0])
    x = edge_values(dtype)
    for name, number, position in keys:
        operands = [x]
        operands.insert(position, np.full(len(x), number, dtype.numpy))
        check(name, kernels.run((name, number, position), x), operands)


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize(("name", "bound"), [("max", 0), ("min", 6)])
@pytest.mark.parametrize("cpu_name", ["x86-64-v3", "x86-64-v4"])
def test_a_known_bound_takes_one_instruction(cpu_name, name, bound, position):
    cpu = DESCRIPTIONS[cpu_name]
    function = with_constant(name, DType.F32, bound, position)
    assembly = llvm.compile_assembly(build_unit([function], cpu, cpu.vector_bits // 32), cpu)
    assert re.findall(r"\bv(?:min|max|cmp|blend|or)\w*", assembly) == [f"v{name}ps"]


def test_infinity_can_start_a_reduction_in_a_type_without_one():
    dtype = DType.F8E4M3FN
    kernels = Kernels({"max": with_constant("max", dtype, -np.inf, 0)}, runnable_here()[0])
    x = edge_values(dtype)
    assert_same(kernels.run("max", x), x, [x])


@pytest.mark.parametrize("type_of", [storage_type, register_type])
def test_complex_types_are_refused(type_of):
    with pytest.raises(UnsupportedModelError, match="complex<f32>"):
        type_of(DType.C64)


@on_each_cpu
@pytest.mark.parametrize("dtype", [DType.F32, DType.F64], ids=str)
def test_a_fused_multiply_add_rounds_once(cpu, dtype):
    numbers, bits = np.random.default_rng(0), dtype.float_limits.nmant + 1
    # Products of short numbers end in a tie, which the least addend must decide.
    x, y = (numbers.integers(1, 2 << bits // 2, (2, 3000)) | 1).astype(dtype.numpy)
    z = np.where(np.arange(3000) % 2, -x * y, numbers.choice([-1, 1], 3000) * 2.0**-40)
    operands = [x, y, z.astype(dtype.numpy)]

    def rounded(*terms):
        exact = Fraction(terms[0]) * Fraction(terms[1]) + Fraction(terms[2])
        unit = 2 ** max(int(abs(exact)).bit_length() - bits, 0)
        return float(round(exact / unit) * unit if unit > 1 else exact)

    expected = np.array([*map(rounded, *(v.tolist() for v in operands), strict=True)], dtype.numpy)
    assert (expected != x * y + operands[2]).sum() > 100
    kernels = Kernels({"fma": scalar_op("fma", dtype)}, cpu, None)
    np.testing.assert_array_equal(kernels.run("fma", *operands), expected)
    np.testing.assert_array_equal(SCALAR_OPS["fma"].evaluate(operands), expected)
    edges = np.array([0, -0.0, 1, -3, np.inf, -np.inf, np.nan], dtype.numpy)
    operands = [*map(np.ravel, np.meshgrid(edges, edges, edges))]
    check("fma", kernels.run("fma", *operands), operands)
