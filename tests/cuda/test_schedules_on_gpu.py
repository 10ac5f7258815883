"""The schedules other than products, at sizes that the random graphs do not reach."""

import math
import re

import numpy as np
import pytest
from support.cuda_programs import (
    assemble,
    assert_gpu_agrees,
    assert_launched,
    load_on_gpu,
    ptx_of,
    sample,
    tensor,
)
from support.programs import build

import eyas
from eyas.compiler.graph.composites.normalization import softmax
from eyas.compiler.graph.scalar_ops import SCALAR_OPS
from eyas.compiler.ir.dims import symbol
from eyas.compiler.targets.cuda.description import DESCRIPTIONS
from eyas.format.dtypes import DType

M, N = map(symbol, "mn")


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
def test_softmax_by_warps_and_by_blocks(gpu, dtype):
    module = build(lambda b, x: b.mul(softmax(b, x, [1]), 100), tensor(M, N, dtype=dtype))
    sizes = [(5, 1), (3, 33), (9, 1024), (2, 1025), (2, 8193), (0, 40), (2, 0)]
    assert_gpu_agrees(gpu, module, *([sample(*size, dtype=dtype)] for size in sizes))
    assert_launched(gpu, "rows32", "rows256", "rows1024")


@pytest.mark.parametrize("columns", [12, 130, 384, 1100])
def test_a_norm_keeps_a_fixed_row_in_registers(gpu, columns):
    def normalize(b, x):
        centred = b.sub(x, b.div(b.reduce("add", x, [1], keep=True), columns))
        variance = b.reduce("add", b.mul(centred, centred), [1], keep=True)
        return b.div(centred, b.apply("sqrt", variance))

    model = assert_gpu_agrees(gpu, build(normalize, tensor(M, columns)), [sample(19, columns)])
    loads = len(re.findall(r"ld\.global", ptx_of(model)["all"]))
    assert loads == {12: 1, 130: 3, 384: 3, 1100: 2}[columns]


@pytest.mark.parametrize(
    ("combiner", "dtype"), [("add", DType.I8), ("max", DType.U64), ("min", DType.F16)]
)
def test_reductions_and_scans_of_other_types(gpu, combiner, dtype):
    def reduce(b, x):
        rare = b.apply("eq", x, b.slice_axis(x, 0, 0, 1))
        return [
            *(b.reduce(combiner, x, [axis]) for axis in (0, 1)),
            *(b.reduce("min", rare, [axis]) for axis in (0, 1)),
            *(b.scan(combiner, x, axis) for axis in (0, 1)),
        ]

    module = build(reduce, tensor(35, 1030, dtype=dtype))
    assert_gpu_agrees(gpu, module, [sample(35, 1030, dtype=dtype)])
    assert_launched(gpu, "columns", "rows256", "scan", "scan_rows")


def test_a_long_reduction_to_few_columns(gpu):
    module = build(lambda b, x: b.add(b.reduce("add", x, [0]), 1), tensor(3001, 3))
    assert_gpu_agrees(gpu, module, [sample(3001, 3)])


@pytest.mark.parametrize("dtype", [DType.U8, DType.F64])
def test_a_transpose_goes_through_tiles(gpu, dtype):
    module = build(lambda b, x: b.transpose(x, [2, 1, 0]), tensor(M, 3, N, dtype=dtype))
    sizes = [(1, 1), (32, 64), (33, 31)]
    assert_gpu_agrees(gpu, module, *([sample(m, 3, n, dtype=dtype)] for m, n in sizes))
    assert_launched(gpu, "transpose")


@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_is_stable_through_every_merge(gpu, descending):
    def keys(rows, length):
        x = np.round(sample(rows, length) * 4)
        x[:, ::97] = np.nan
        return [x]

    module = build(lambda b, x: b.sort(x, N, descending=descending), tensor(M, N))
    sizes = [(3, 1), (2, 256), (2, 257), (1, 1024), (3, 1300), (2, 0)]
    assert_gpu_agrees(gpu, module, *(keys(*size) for size in sizes))
    assert_launched(gpu, "runs", "merge")


@pytest.mark.parametrize("combiner", ["replace", "add"])
@pytest.mark.parametrize("by_column", [False, True])
def test_updates_that_meet_apply_in_order(gpu, combiner, by_column):
    def update(b, target, rows, updates):
        coordinates = [b.broadcast_to(rows, updates.shape), b.iota(updates.shape, 1)]
        return b.scatter(target, coordinates, updates, combiner)

    width = 6 if by_column else 1
    module = build(update, tensor(9, 5), tensor(M, width, dtype=DType.I64), tensor(M, 6))
    calls = (
        [sample(9, 5), sample(m, width, dtype=DType.I64) % 12 - 1, sample(m, 6)]
        for m in (0, 16, 17, 600)
    )
    assert_gpu_agrees(gpu, module, *calls, tolerance=0)
    assert_launched(gpu, "update", "merge", "update_runs")


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64, DType.I8, DType.U64])
def test_every_scalar_op(gpu, dtype):
    chosen = [op for op in SCALAR_OPS.values() if dtype.kind in op.kinds and op.name != "select"]

    def apply_all(b, x, y):
        results = (b.apply(op.name, *(x, y, x)[: op.arity]) for op in chosen)
        return b.concat([b.convert(result, dtype) for result in results], 0)

    x, y = sample(2, 1, 16, dtype=dtype)
    x = -np.abs(x) if dtype.is_float else x
    assert_gpu_agrees(gpu, build(apply_all, *[tensor(1, 16, dtype=dtype)] * 2), [x, y])


def test_conversions_to_every_narrow_type(gpu):
    narrow = [dtype for dtype in DType if dtype.bits <= 16]
    module = build(lambda b, x: [b.convert(x, dtype) for dtype in narrow], tensor(64))
    assert_gpu_agrees(gpu, module, [sample(64) * 3], tolerance=0)


def dense_layer(b, x, weights):
    return softmax(b, b.add(b.contract(x, weights), 1), [1])


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_every_gpu_assembles_without_spills(name):
    module = build(dense_layer, tensor(40, 64), tensor(64, 96))
    spills = assemble(ptx_of(load_on_gpu(module, target=f"cuda:{name}"))["all"])
    assert len(spills) == 2 and not any(spills.values())


def test_tiles_use_wide_accesses_in_known_address_spaces_and_do_not_spill():
    ptx = ptx_of(load_on_gpu(build(dense_layer, tensor(M, 512), tensor(512, 1024))))["all"]
    kinds = set(re.findall(r"^\s*((?:ld|st)\.(?!param)\S+)", ptx, re.MULTILINE))
    assert kinds and all(re.match(r"(ld|st)\.(global|shared)(\.nc)?\.v[24]\.", k) for k in kinds), (
        kinds
    )
    assert not any(assemble(ptx).values())


def test_an_unknown_gpu_is_named():
    with pytest.raises(eyas.ArgumentError, match="no GPU called 'sm_91'"):
        load_on_gpu(build(lambda b, x: b.add(x, 1), tensor(4)), target="cuda:sm_91")


def test_gelu_and_softmax_keep_their_accuracy(gpu):
    x = np.linspace(-80, 80, 4000, dtype=np.float32)
    pairs = np.stack([x, np.zeros_like(x)], 1)
    module = build(
        lambda b, x, pairs: [b.apply("gelu", x), softmax(b, pairs, [1])],
        tensor(4000),
        tensor(4000, 2),
    )
    gelu, weights = load_on_gpu(module)(x / 10, pairs)
    exact = [v / 2 * math.erfc(-v / math.sqrt(2)) for v in (x / 10).tolist()]
    np.testing.assert_allclose(gelu, exact, rtol=5e-7, atol=3e-7)
    np.testing.assert_allclose(weights[:, 0], 1 / (1 + np.exp(-x.astype(np.float64))), rtol=1e-5)
