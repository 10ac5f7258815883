"""Each tile that the compiler can pick, whether or not small sizes would lead to it."""

import pytest
from support.cuda_programs import assemble, assert_gpu_agrees, ptx_of, sample, tensor
from support.programs import build

from eyas.compiler.graph import ops
from eyas.compiler.targets.cuda import backend, plans
from eyas.format.cuda_image import Generation
from eyas.format.dtypes import DType

TILES = [*plans.FMA_TILES, *plans.WARP_TILES, *plans.WARPGROUP_TILES]


@pytest.mark.parametrize("tile", TILES, ids=lambda t: f"{t.dtype}-{t.rows}x{t.columns}x{t.depth}")
@pytest.mark.parametrize("is_convolution", [False, True])
def test_ragged_edges_on_all_sides(gpu, monkeypatch, tile, is_convolution):
    def choose(product, *_, **__):
        splits = 1 if is_convolution else 2
        generation = Generation.OWN if tile in plans.WARPGROUP_TILES else Generation.ALL
        results = splits * product.op.result.tensor.count
        return [plans.Plan("forced", tile, splits, results, generation=generation)]

    def compute(b, x, y):
        x, y = b.convert(x, DType.F32), b.convert(y, DType.F32)
        if not is_convolution:
            return b.contract(x, y)
        window = ops.Window((3, 3), (1, 1), (1, 1), (1, 1), (1, 1))
        filter = b.constant(sample(3, 3, 40, columns, dtype=tile.dtype))
        return b.convolve(x, b.convert(filter, DType.F32), window)

    if tile in plans.WARPGROUP_TILES and gpu.capability != (9, 0):
        pytest.skip("only Hopper has warpgroups")
    monkeypatch.setattr(backend, "choose_plans", choose)
    rows, depth, columns = tile.rows + 3, (2 * tile.buffers + 1) * tile.depth - 8, tile.columns + 8
    shapes = [(1, 5, rows // 5 + 1, 40) if is_convolution else (rows, depth), (depth, columns)]
    module = build(compute, *(tensor(*shape, dtype=tile.dtype) for shape in shapes))
    model = assert_gpu_agrees(gpu, module, [sample(*shape, dtype=tile.dtype) for shape in shapes])
    assert (
        max(size for ptx in ptx_of(model).values() for size in [0, *assemble(ptx).values()]) <= 64
    )
