"""In-place ops, and buffers as state."""

import pytest
import torch
from support.torch_models import assert_agrees, compiled, exported
from torch import nn
from torch.export import Dim, export

import eyas
from eyas.compiler.frontends.pytorch.decomposition import imports_directly
from eyas.compiler.frontends.pytorch.sources import import_pytorch
from eyas.compiler.graph import ops, state

pytestmark = pytest.mark.torch


def by_index_copy(cache, rows, start):
    cache.index_copy_(3, torch.arange(rows.shape[2]) + start, rows.expand(3, -1, -1, -1, -1))


def by_index_put(cache, rows, start):
    cache[1][:, :, torch.arange(rows.shape[2]) + start] = rows


def by_slice(cache, rows, start):
    cache[1, :, :, start : start + rows.shape[2]] = rows


class Cache(nn.Module):
    def __init__(self, write):
        super().__init__()
        self.write, self.layer = write, nn.Module()
        self.layer.register_buffer("keys", torch.zeros(3, 1, 2, 16, 4), persistent=False)

    def forward(self, rows, position):
        start = position.item()
        torch._check(start >= 0)
        torch._check(start + rows.shape[2] <= 16)
        self.write(self.layer.keys, rows, start)
        return self.layer.keys[1, :, :, : start + rows.shape[2]].sum(2)


@pytest.mark.parametrize("write", [by_index_copy, by_index_put, by_slice])
def test_a_cache_is_state_that_one_scatter_updates(write):
    example = torch.ones(1, 2, 3, 4), torch.tensor(0)
    program = export(Cache(write), example, dynamic_shapes=[{2: Dim("n", max=15)}, None])
    (scatter,) = (op for op in import_pytorch(program).walk() if isinstance(op, ops.Scatter))
    assert isinstance(scatter.target.producer, state.Load)
    model, eager = eyas.compile(program), Cache(write)
    for start, count in (0, 3), (3, 1), (4, 11), (15, 1):
        arguments = torch.randn(1, 2, count, 4), torch.tensor(start)
        assert_agrees(model(*arguments), eager(*arguments))
    assert_agrees(model.state["layer.keys"], eager.layer.keys)
    with pytest.raises(ValueError, match=r"requires .* <= 16, but .*is 15"):
        model(torch.ones(1, 2, 2, 4), 15)


def test_batch_norm_in_training_mode_updates_its_statistics():
    eager = nn.BatchNorm1d(3)
    model = eyas.compile(export(eager, (torch.ones(5, 3),)))
    for x in torch.randn(2, 5, 3):
        assert_agrees(model(x), eager(x))
    for name, buffer in eager.named_buffers():
        assert_agrees(model.state[name], buffer)


def chained(x):
    y = x * 2
    before = y.sum()
    y.add_(1).relu_()
    y *= x
    return before, y, y[0]


def seen_through_a_view(x):
    y = x * 2
    view = y.t()
    y.add_(1)
    return view + 0


def written_through_a_view(x):
    y = x * 2
    y[1:, ::2] += 1
    y.diagonal().zero_()
    return y


def seen_through_dropout(x):
    y = x * 2
    same = nn.functional.dropout(y, training=False)
    y.neg_()
    return same + 1


@pytest.mark.parametrize(
    "function", [chained, seen_through_a_view, written_through_a_view, seen_through_dropout]
)
def test_in_place_ops_agree_and_only_aliased_ones_are_retraced(function):
    x = torch.randn(3, 4)
    program = exported(function, x)
    assert imports_directly(program.graph_module) == ("view" not in function.__name__)
    assert_agrees(eyas.compile(program)(x), function(x))


@pytest.mark.parametrize("write", [lambda x: x.add_(1) * 2, lambda x: x[0].add_(1) * 2])
def test_writing_to_an_input_is_refused(write):
    with pytest.raises(eyas.UnsupportedModelError, match=r"input 'arguments_0'.*a buffer"):
        compiled(write, torch.ones(3))
