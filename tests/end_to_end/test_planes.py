"""Convolutions of channels-first images that stay as they lie."""

import numpy as np
import pytest
from support.programs import assert_all_agree, build, lowered
from support.target_programs import K, M, N, channels_first, sample, tensor

from eyas.compiler.flow.ops import Executable
from eyas.compiler.graph import ops


def kernels(module):
    """What each is named after."""
    executables = lowered(module, until="flow").body.ops(Executable)
    return [executable.sym_name.split("_", 2)[2] for executable in executables]


@pytest.mark.parametrize("seed", range(24))
def test_random_narrow_convolutions(seed):
    random = np.random.default_rng(seed)

    def draw(*choices):
        return tuple(int(random.choice(choices)) for _ in range(rank))

    rank = 1 if seed % 4 == 0 else 2
    channels, features, groups = [(1, 1, 5), (1, 2, 3), (4, 4, 2), (3, 13, 1), (40, 1, 1)][seed % 5]
    window = ops.Window(
        draw(1, 2, 3, 5), draw(1, 1, 2), draw(1, 1, 3), draw(0, 1, 11), draw(0, 2, 11)
    )
    sizes = [
        (2, *[(70, 47), (13, 600)][seed // 2 % 2][-rank:]),
        (1, *[13] * rank),
        (0, *[14] * rank),
    ]
    shapes = [(batch, channels * groups, *extents) for batch, *extents in sizes]
    shape = shapes[0] if seed % 3 == 0 else (K, channels * groups, *(M, N)[:rank])
    module = channels_first(shape, features * groups, window, groups)
    assert kernels(module) == ["convolve_planes"]
    assert_all_agree(module, *([sample(*shape)] for shape in shapes[: 1 if seed % 3 == 0 else 3]))


def test_a_separable_filter_stays_in_planes():
    def blur(b, x):
        x = b.move_axis(x, 1, -1)
        for sizes in (5, 1), (1, 5):
            window = ops.Window(sizes, (1, 1), (1, 1), (0, 0), (0, 0))
            x = b.convolve(x, b.constant(sample(*sizes, 1, 3)), window, 3)
        return b.move_axis(x, -1, 1)

    module = build(blur, tensor(1, 3, M, N))
    assert kernels(module) == ["convolve_planes"] * 2
    assert_all_agree(module, [sample(1, 3, 20, 37)])


def test_wide_channels_go_last():
    module = channels_first((1, 64, 20, 20), 64, ops.Window((3, 3), *[(1, 1)] * 4), 1)
    assert kernels(module) == ["copy", "convolve", "copy"]
