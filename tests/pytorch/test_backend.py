"""`torch.compile(model, backend="eyas")`."""

import copy
import sys

import pytest
import torch
from support.torch_models import assert_agrees
from torch import nn

from eyas.runtime.function import Function
from eyas.torch_backend import runner

pytestmark = pytest.mark.torch


@pytest.fixture
def programs(monkeypatch):
    """All that the backend has compiled."""
    seen, original = [], runner.compile_and_map
    monkeypatch.setattr(runner, "compile_and_map", lambda p, r: seen.append(p) or original(p, r))
    return seen


def network(width=8):
    layers = nn.Linear(4, width), nn.BatchNorm1d(width), nn.GELU(), nn.Linear(width, width)
    return nn.Sequential(*layers).eval()


@torch.no_grad()
def test_one_compile_with_constant_weights_serves_all_sizes(programs):
    model = network()
    compiled = torch.compile(model, backend="eyas", dynamic=True)
    for x in torch.randn(3, 4), torch.randn(9, 4), torch.randn(2, 4):
        assert_agrees(compiled(x), model(x))
    (program,) = programs
    assert len(program.weights) == 8


def test_numbers_go_in_and_come_out():
    def function(x, count, scale):
        return x[:count] * scale, count + x.shape[0], None, x

    compiled, x = torch.compile(function, backend="eyas", dynamic=True), torch.randn(9)
    for numbers in (3, 0.5), (5, 1.5), (-2, 2.5):
        assert_agrees(compiled(x, *numbers), function(x, *numbers))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_cross_without_copies_and_keep_their_layout(monkeypatch, dtype):
    addresses, original = [], Function.call

    def call(self, values, named):
        result = original(self, values, named)
        addresses.extend(array.ctypes.data for array in (*values, result))
        return result

    monkeypatch.setattr(Function, "call", call)
    x = torch.randn(2, 3, 4, 5).to(dtype, memory_format=torch.channels_last)
    y = torch.compile(lambda x: x * 2, backend="eyas")(x)
    assert addresses == [x.data_ptr(), y.data_ptr()]
    assert y.stride() == x.stride()
    assert_agrees(y, x * 2)


def test_writes_to_inputs_and_views_behave_as_in_eager():
    def function(x, y):
        x[1:].add_(y)
        z = x.t() * 2
        return x[0], z, z[1]

    ours, theirs, y = torch.ones(3, 2), torch.ones(3, 2), torch.randn(2)
    results, expected = torch.compile(function, backend="eyas")(ours, y), function(theirs, y)
    for first, _, last in results, expected:
        first.zero_(), last.zero_()
    assert_agrees((ours, *results), (theirs, *expected))


CHANGES = {
    "in place": lambda model: model[3].weight[5, 1].add_(1),
    "through data": lambda model: model[3].weight.data.mul_(2),
    "one element through data": lambda model: model[3].weight.data[5, 1].add_(9),
    "through NumPy": lambda model: model[3].weight.detach().numpy()[5].__iadd__(9),
    "new data": lambda model: setattr(model[3].weight, "data", -model[3].weight.data),
    "replaced": lambda model: setattr(model[0], "bias", nn.Parameter(model[0].bias + 1)),
    "buffer": lambda model: model[1].running_mean.add_(1),
    "loaded": lambda model: model.load_state_dict(network(model[0].out_features).state_dict()),
}


@pytest.mark.parametrize("width", [8, 300])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@torch.no_grad()
def test_weights_are_never_stale(change, width):
    model, x = network(width), torch.randn(3, 4)
    compiled = torch.compile(model, backend="eyas")
    for _ in range(3):
        assert_agrees(compiled(x), model(x))
        change(model)


@torch.no_grad()
def test_a_weight_that_numpy_can_write_to_is_not_compiled_in(programs):
    model, x = network(300), torch.randn(3, 4)
    view, compiled = model[3].weight.detach().numpy(), torch.compile(model, backend="eyas")
    for _ in range(2):
        assert_agrees(compiled(x), model(x))
        view[5, 1] += 9
    assert [len(program.weights) for program in programs] == [7]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@torch.no_grad()
def test_weights_from_a_mapped_file_are_compiled_in_and_watched(programs, tmp_path):
    model, x = network(300), torch.randn(3, 4)
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    model.load_state_dict(torch.load(tmp_path / "weights.pt", mmap=True), assign=True)
    compiled = torch.compile(model, backend="eyas")
    for _ in range(2):
        assert_agrees(compiled(x), model(x))
        torch.save(model.state_dict(), tmp_path / "copy.pt")  # It takes pointers, and only reads.
    assert [len(program.weights) for program in programs] == [8]
    model[3].weight.data[5, 1] += 9
    assert_agrees(compiled(x), model(x))


@torch.no_grad()
def test_many_instances_share_a_bounded_number_of_compiles(programs):
    models, x = [network() for _ in range(7)], torch.randn(3, 4)
    for model in models * 2:
        assert_agrees(torch.compile(model, backend="eyas")(x), model(x))
    assert [len(program.weights) for program in programs] == [8, 8, 8, 8, 0]


@torch.no_grad()
def test_without_freezing_any_write_is_seen(programs):
    model, x = network(300), torch.randn(3, 4)
    compiled = torch.compile(model, backend="eyas", options={"freeze": False})
    for _ in range(2):
        assert_agrees(compiled(x), model(x))
        model[3].weight.data[5, 1] += 1
    assert len(programs) == 1


def test_a_model_made_in_inference_mode():
    with torch.inference_mode():
        model, x = network(), torch.randn(3, 4)
        compiled = torch.compile(model, backend="eyas")
        for _ in range(2):
            assert_agrees(compiled(x), model(x))
            model[0].weight.mul_(2)


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network()

    def forward(self, x):
        y = self.network(x)
        z = nn.functional.scaled_dot_product_attention(*[y.view(1, 1, -1, 8)] * 3, is_causal=True)
        with torch.no_grad():
            scale = y.abs().mean()
        return z[0, 0] * scale, scale, y.argmax()


@pytest.mark.parametrize("training", [False, True], ids=["recomputed", "saved"])
def test_gradients_agree_through_steps_of_an_optimizer(training):
    ours = Attending().train(training)
    theirs, x = copy.deepcopy(ours), torch.randn(5, 4, requires_grad=True)

    def step(model, call):
        results = call(x)
        gradients = torch.autograd.grad(results[0].square().sum(), [x, *model.parameters()])
        with torch.no_grad():
            for parameter, gradient in zip(model.parameters(), gradients[1:], strict=True):
                parameter -= 0.1 * gradient
        return *results, *gradients, *model.buffers(), *(y.requires_grad for y in results)

    compiled = torch.compile(ours, backend="eyas")
    for _ in range(2):
        assert_agrees(step(ours, compiled), step(theirs, theirs))


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_fused_transformer_layers(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(8, 2, 12, 0, activation, 1e-5, True, norm_first).eval()
    padding, future = torch.arange(5) > torch.tensor([[4], [2]]), torch.ones(5, 5).triu(1).bool()

    def function(x):
        return (
            layer(x, src_key_padding_mask=padding),
            layer(x, future),
            layer.self_attn(x, x, x, padding),
            layer.self_attn(x, x, x, need_weights=False)[0],
        )

    x = torch.randn(2, 5, 8)
    assert_agrees(torch.compile(function, backend="eyas")(x), function(x))


def test_gradients_cross_a_graph_break():
    def function(x):
        y = x.sin()
        torch._dynamo.graph_break()
        y *= 3
        return y.sum()

    x = torch.randn(4, requires_grad=True)
    torch.compile(function, backend="eyas")(x).backward()
    assert_agrees(x.grad, 3 * x.cos())


def test_an_unsupported_op_or_option_is_named():
    with pytest.raises(RuntimeError, match=r"not supported:\s+rand"):
        torch.compile(lambda x: x + torch.rand(3), backend="eyas")(torch.ones(3))
    with pytest.raises(RuntimeError, match="did you mean 'freeze'"):
        torch.compile(lambda x: x + 1, backend="eyas", options={"freez": 0})(torch.ones(3))
