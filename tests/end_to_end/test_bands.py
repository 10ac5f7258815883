"""A convolution fused with the depthwise convolution or the pool after it."""

import numpy as np
import pytest
from support.programs import assert_all_agree, build, lowered
from support.target_programs import K, M, N, sample, tensor

from eyas.compiler.graph import ops
from eyas.compiler.hal import ops as hal

# A small second cache, so that these small images are several bands.
TARGET = "llvm-cpu:x86-64,l2=16"


def window(size, stride=1, dilation=1, low=0, high=0):
    return ops.Window(*[(n, n) for n in (size, stride, dilation, low, high)])


def expand(b, x, features, size=1, stride=1):
    filter = b.constant(sample(size, size, x.shape[-1], features))
    product = b.convolve(x, filter, window(size, stride, 1, size // 2, size // 2))
    return b.maximum(b.add(product, b.constant(sample(features))), 0)


def depthwise(b, x, movement):
    channels = x.shape[-1]
    return b.convolve(x, b.constant(sample(*movement.sizes, 1, channels)), movement, channels)


def window_ops_by_kernel(module, targets=("llvm-cpu",)):
    executables = lowered(module, targets, until="hal").body.ops(hal.Executable)
    counts = (len(executable.function.body.ops(ops.WindowOp)) for executable in executables)
    return sorted(count for count in counts if count)


@pytest.mark.parametrize("target", ["llvm-cpu", TARGET])
@pytest.mark.parametrize("seed", range(16))
def test_random_pairs_are_one_kernel(seed, target):
    random = np.random.default_rng(seed)

    def draw(*choices):
        return int(random.choice(choices))

    channels, features = draw(3, 16, 21), draw(16, 29, 72)
    first = [(1, 1), (1, 2), (2, 2), (3, 3)][draw(0, 0, 1, 2, 3)]  # None suits Winograd's method.
    movement = window(
        draw(1, 2, 3, 3, 5), draw(1, 2, 3), draw(1, 1, 2), draw(0, 1, 7), draw(0, 1, 7)
    )

    def block(b, x):
        wide = expand(b, x, features, *first)
        pooled = b.reduce_window("max", wide, movement) if seed % 4 == 3 else None
        return b.mul(pooled or depthwise(b, wide, movement), b.constant(sample(features)))

    shapes = [
        (2, draw(19, 90), draw(18, 41), channels),
        (1, 17, 17, channels),
        (0, 20, 20, channels),
    ]
    module = build(block, tensor(*(shapes[0] if seed % 2 else (K, M, N, channels))))
    assert window_ops_by_kernel(module) == [2]
    calls = ([sample(*shape)] for shape in shapes[: 1 if seed % 2 else 3])
    assert_all_agree(module, *calls, target=target)


def test_an_image_that_is_all_padding():
    module = build(
        lambda b, x: depthwise(b, expand(b, x, 20), window(3, low=2, high=2)), tensor(1, M, N, 16)
    )
    assert_all_agree(module, *([sample(1, *size, 16)] for size in [(0, 4), (4, 0), (1, 1)]))


def test_a_tensor_that_is_needed_again_is_stored():
    def block(b, x):
        wide = expand(b, x, 32)
        return b.add(depthwise(b, wide, window(3, low=1, high=1)), wide)

    module = build(block, tensor(1, 9, 9, 16))
    assert window_ops_by_kernel(module) == [1, 1]
    assert_all_agree(module, [sample(1, 9, 9, 16)])


def test_a_target_without_the_schedule_keeps_two_kernels():
    module = build(lambda b, x: depthwise(b, expand(b, x, 32), window(3)), tensor(1, 9, 9, 16))
    flow = lowered(module, until="flow")
    assert window_ops_by_kernel(module, ["llvm-cpu", "cuda"]) == [1, 1]
    assert sum(isinstance(op, ops.WindowOp) for op in flow.walk()) == 2
    assert len(flow.body.ops()) == 3  # The function and two executables.
