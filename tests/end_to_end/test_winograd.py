"""Convolutions by Winograd's method: every plan that a convolution offers, and the choice."""

import numpy as np
import pytest
from support.programs import assert_all_agree, build, lowered, module_bytes
from support.target_programs import K, M, N, sample, tensor

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.targets.llvm_cpu import backend, winograd_plans


def convolution(
    shape, sizes, features, strides=None, dilations=None, low=None, high=None, groups=1
):
    ones, same = (1,) * len(sizes), tuple(size // 2 for size in sizes)
    window = ops.Window(sizes, strides or ones, dilations or ones, low or same, high or same)
    filter, bias = sample(*sizes, shape[-1] // groups, features * groups), sample(features * groups)

    def convolve(b, x):
        return b.add(b.convolve(x, b.constant(filter), window, groups), b.constant(bias))

    return build(convolve, tensor(*shape))


def chosen_plan(module):
    kernels = (op for op in lowered(module, until="flow").walk() if isinstance(op, KernelFunction))
    (plan,) = (
        winograd_plans.choose_plan(k, op) for k in kernels for op in k.body.ops(ops.Convolve)
    )
    return plan


@pytest.mark.parametrize("seed", range(40))
def test_any_plan_is_accurate(monkeypatch, seed):
    random = np.random.default_rng(seed)

    def draw(*choices):
        return tuple(int(random.choice(choices)) for _ in range(rank))

    rank, channels = seed % 3 + 1, int(random.choice([1, 3, 8, 21, 140]))
    sizes = (*draw(1, 2, 3, 3, 4, 5)[: rank - 1], int(random.choice([3, 3, 4, 5, 7])))
    sizes, strides = sizes[:1] + (3,) * (rank == 3) + sizes[1 + (rank == 3) :], draw(1, 1, 2)
    dilations = (*draw(1, 1, 2, 3)[: min(rank, 2)], 1)[:rank]
    low, high = draw(0, 1, 2, 9), draw(0, 1, 3)
    least = [(size - 1) * step + 1 for size, step in zip(sizes, dilations, strict=True)]
    shapes = [
        (batch, *(n + int(random.integers(most)) for n in least), channels)
        for batch, most in [(2, (300, 40, 9)[rank - 1]), (1, 1), (0, 3)]
    ]
    is_static, plans = seed % 2, []

    def choose_any(kernel, op):
        plans.extend(winograd_plans.possible_plans(op))
        return plans[random.integers(len(plans))]

    monkeypatch.setattr(backend, "choose_plan", choose_any)
    monkeypatch.setattr(winograd_plans, "_MOST_WHOLE_WEIGHTS", int(random.choice([0, 1 << 30])))
    shape = shapes[0] if is_static else (K, M, *(N, N)[: rank - 1], channels)
    if not is_static and rank == 3:
        shapes = [(*s[:2], max(s[2:4]), max(s[2:4]), channels) for s in shapes]
    features = int(random.choice([2, 24, 70]))
    module = convolution(shape, sizes, features, strides, dilations, low, high)
    calls = ([sample(*shape)] for shape in shapes[: 1 if is_static else 3])
    assert_all_agree(module, *calls, tolerance=1e-5)
    assert plans


@pytest.mark.parametrize("shape", [(K, M, N, 180), (1, 15, 14, 480)])
def test_groups(shape):
    module = convolution(shape, (3, 3), 44, groups=shape[-1] // 60)
    assert chosen_plan(module).points == 36
    assert_all_agree(module, [sample(1, 15, 14, shape[-1])], tolerance=1e-5)


@pytest.mark.parametrize("shape", [(K, M, N, 300), (1, 7, 7, 300)])
def test_large_weights_are_stored_half_transformed(shape):
    module = convolution(shape, (3, 3), 270)
    assert len(module_bytes(module)) < 2.2 * sample(3, 3, 300, 270).nbytes
    assert chosen_plan(module).expands
    shapes = [(1, 7, 7), (2, 30, 19)][: 1 if shape[0] == 1 else 2]
    assert_all_agree(module, *([sample(*s, 300)] for s in shapes), tolerance=1e-5)


@pytest.mark.parametrize(
    ("shape", "sizes", "strides", "points"),
    [
        ((1, 60, 60, 64), (3, 3), (1, 1), 36),
        ((1, M, 128), (7,), (1,), 8),
        ((1, 200, 200, 3), (7, 7), (2, 2), 8),
        ((1, 60, 60, 64), (1, 1), (1, 1), None),
        ((1, 224, 224, 3), (16, 16), (16, 16), None),
        ((1, 3, 3, 512), (3, 3), (1, 1), None),  # It would only wait for more weights.
    ],
)
def test_the_method_is_used_where_it_pays(shape, sizes, strides, points):
    plan = chosen_plan(convolution(shape, sizes, 64, strides))
    assert (plan and plan.points) == points


def test_a_large_filter_expects_few_tokens():
    plans = [chosen_plan(convolution((1, n, 192), (3,), 768, (1,))) for n in (M, 32, 512)]
    assert [plan.points for plan in plans] == [6, 6, 8]
