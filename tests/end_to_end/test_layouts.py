"""Channels-first models that should stay channels last from one convolution to the next."""

import pytest
from support.programs import assert_all_agree, build, lowered
from support.target_programs import K, M, N, sample, tensor

from eyas.compiler.graph import ops


def convolve(b, x, features):
    window = ops.Window((3, 3), *[(1, 1)] * 4)
    filter = b.constant(sample(3, 3, x.shape[1], features))
    return b.move_axis(b.convolve(b.move_axis(x, 1, -1), filter, window), -1, 1)


def transposes(module):
    return sum(isinstance(op, ops.Transpose) for op in lowered(module, until="graph").walk())


@pytest.mark.parametrize("groups", [1, 4, 8])
@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize("shape", [(2, 16, 40, 31), (K, 16, M, N)])
def test_a_group_norm_between_convolutions(groups, is_flat, shape):
    def block(b, x):
        x = convolve(b, x, 40)
        batch, _, height, width = x.shape
        rest = (40 // groups * height * width,) if is_flat else (40 // groups, height, width)
        grouped, axes = b.reshape(x, (batch, groups, *rest)), range(2, 2 + len(rest))
        centered = b.sub(grouped, b.reduce("max", grouped, axes, keep=True))
        energy = b.reduce("add", b.mul(centered, centered), axes, keep=True)
        scale = b.constant(sample(1, groups, *[1] * len(rest)))
        normed = b.mul(b.div(centered, b.apply("sqrt", energy)), scale)
        return convolve(b, b.maximum(b.reshape(normed, x.shape), -1), 24)

    module = build(block, tensor(*shape))
    assert transposes(module) == 2
    calls = [(2, 16, 40, 31), (1, 16, 3, 1)][: 1 if shape[0] == 2 else 2]
    assert_all_agree(module, *([sample(*call)] for call in calls))


def test_groups_that_meet_a_whole_tensor_keep_their_order():
    def block(b, x, other):
        x = convolve(b, x, 40)
        grouped = b.add(b.mul(b.reshape(x, other.shape), 2), other)
        return convolve(b, b.reshape(grouped, x.shape), 24)

    module = build(block, tensor(1, 16, 5, 7), tensor(1, 4, 350))
    assert_all_agree(module, [sample(1, 16, 5, 7), sample(1, 4, 350)])
