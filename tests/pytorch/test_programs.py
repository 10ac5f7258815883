"""Control flow, and the ops that are imported whole although they are not Core ATen."""

import pytest
import torch
from support.torch_models import assert_agrees, compiled
from torch._higher_order_ops import map as map_
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim
from torch.nn import functional as f

pytestmark = pytest.mark.torch


def branch_on_data(x):
    return torch.cond(x.sum() > 0, lambda x: x.cos(), lambda x: x * 2, (x,))


def branch_on_size(x):
    return torch.cond(x.shape[0] > 3, lambda x: x.sum(0), lambda x: x.amax(0), (x,))


def branches_of_two_sizes(x):
    return torch.cond(x.sum() > 0, lambda x: torch.cat([x, x]), lambda x: x + 1, (x,)).sum(0)


def loop_on_data(x):
    def body(i, y):
        return i + 1, y * 1.5

    return while_loop(lambda i, y: y.abs().sum() < 100, body, (torch.tensor(0), x))


def loop_on_an_integer(x):
    return while_loop(lambda i, y: i < x.shape[0], lambda i, y: (i + 1, y + i), (0, x.sum(0)))


def scanned(x):
    return scan(lambda total, row: (total + row, total * row), torch.zeros(2), x)


def mapped(x):
    return map_(lambda row, y: row.sin() + y, x, x.sum(0))


def without_gradients(x):
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        y = x + 1
    return y * 2


def rotated_as_complex(x):
    turns = torch.polar(torch.ones(x.shape[0]), torch.arange(x.shape[0]).float())
    z = torch.view_as_complex(x * 1) * turns
    return torch.view_as_real(z).flatten(), z.abs(), z[-1:] + 1j


@pytest.mark.parametrize(
    "function",
    [
        branch_on_data,
        branch_on_size,
        branches_of_two_sizes,
        loop_on_data,
        loop_on_an_integer,
        scanned,
        mapped,
        without_gradients,
        rotated_as_complex,
    ],
)
def test_a_program_agrees_at_any_size(function):
    model = compiled(function, torch.ones(4, 2), dynamic=[{0: Dim.DYNAMIC}])
    for x in torch.rand(2, 2), -torch.rand(5, 2):
        with torch.compiler.set_stance("force_eager"):
            expected = function(x)
        assert_agrees(model(x), expected)


def test_attention_with_masks_and_shared_heads():
    def function(q, k, v, allowed, bias):
        attend, repeated = f.scaled_dot_product_attention, k[:, :, None].expand(-1, -1, 2, -1, -1)
        repeated = repeated.flatten(1, 2)
        return (
            attend(q, k, v, is_causal=True, enable_gqa=True),
            attend(q, k, v, allowed, scale=0.3, enable_gqa=True),
            attend(q, repeated, repeated, bias),
            attend(q, repeated, q.mean(2, keepdim=True) + repeated, bias),
            attend(q[0, 0], k[0, 0], v[0, 0], allowed),
            attend(q[:, :, None], k[:, :1, None], v[:, :1, None], bias[:, None]),
        )

    allowed = torch.rand(3, 5) > 0.3
    allowed[1] = False
    q, k, v = torch.randn(2, 4, 3, 8), torch.randn(2, 2, 5, 8), torch.randn(2, 2, 5, 6)
    arguments = q, k, v, allowed, torch.randn(4, 3, 5)
    assert_agrees(compiled(function, *arguments)(*arguments), function(*arguments))


def test_images_of_any_size():
    filter = torch.randn(4, 3, 3, 3)

    def function(x):
        y = f.group_norm(f.conv2d(x, filter, stride=2, padding=1), 2)
        return (
            f.max_pool2d(y, 2, ceil_mode=True),
            f.adaptive_avg_pool2d(x, 3),
            f.interpolate(x, scale_factor=2),
            f.interpolate(x, size=x.shape[2:][::-1], mode="bilinear"),
            f.interpolate(x, size=(4, 5), mode="bicubic", antialias=True),
            f.pad(x, (1, 2, 2, 1), "reflect"),
        )

    sizes = {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    model = compiled(function, torch.ones(2, 3, 12, 14), dynamic=[sizes])
    for x in torch.randn(2, 3, 9, 16), torch.randn(2, 3, 17, 11):
        assert_agrees(model(x), function(x))


def test_types_are_promoted_as_in_pytorch():
    def function(n, half, flag):
        return (
            (n / 2, n // -2, n % -3, n * 0.5, n < 1.5, n.sum(), n.sqrt(), n + flag),
            (half * n, half + torch.tensor(2.0), flag + flag, flag * flag, flag.sum()),
            (torch.where(flag, n, 0.5), n.to(torch.uint8) + 200, 2 ** n.abs(), 1 - n),
        )

    n = torch.tensor([-7, 0, 1, 8], dtype=torch.int32)
    arguments = n, torch.randn(4).half(), n > 0
    assert_agrees(compiled(function, *arguments)(*arguments), function(*arguments))
