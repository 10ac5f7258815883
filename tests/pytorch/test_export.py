"""Exported programs: signatures, sizes, weights, files, the cache and errors."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
import torch
from support.torch_models import assert_agrees, compiled, exported
from torch import nn
from torch.export import Dim, export
from torch.nn import functional

import eyas
from eyas import api
from eyas.compiler.frontends.pytorch.sources import import_pytorch
from eyas.compiler.graph import ops
from tools.pytorch_operator_table import PAGE, page

pytestmark = pytest.mark.torch


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


class Nested(nn.Module):
    def forward(self, X, extras, *, scale, mode):
        y = X * scale + extras["shift"] + extras["more"][0]
        return {"sum": y, "ends": Pair(y.min(), y.max()), "none": None, "rows": X.shape[0]}


def test_inputs_and_outputs_are_flattened_under_the_names_of_the_source():
    x = torch.randn(3, 2)
    arguments, named = (x, {"shift": x + 1, "more": [x + 2]}), {"scale": x + 3, "mode": "any"}
    model = eyas.compile(export(Nested(), arguments, named))
    assert [spec.name for spec in model.inputs] == ["X", "extras_shift", "extras_more_0", "scale"]
    assert [spec.name for spec in model.outputs] == ["sum", "ends_low", "ends_high", "rows"]
    assert_agrees(model(x, x + 1, x + 2, x + 3), Nested()(*arguments, **named))


def test_a_dim_keeps_its_name_and_its_range():
    model = compiled(torch.cos, torch.ones(4), dynamic=[{0: Dim("steps", min=3, max=9)}])
    assert model.inputs[0].shape == ("steps",)
    for size, limit in (2, "at least 3"), (10, "at most 9"):
        with pytest.raises(
            ValueError, match=f"axis 0 has size {size}, but was exported for {limit}"
        ):
            model(torch.ones(size))


@pytest.mark.parametrize("dim", [Dim("n"), Dim.DYNAMIC], ids=["named", "dynamic"])
def test_a_size_of_one_is_right_where_tracing_assumed_two(dim):
    def function(x):
        return x[:2] * 2, x[-1:], x.squeeze(1)

    model = compiled(function, torch.ones(5, 1), dynamic=[{0: dim}])
    for size in 1, 2, 6:
        x = torch.randn(size, 1)
        assert_agrees(model(x), function(x))


def test_derived_dims_are_solved_and_checked():
    def function(x, y):
        return x.reshape(-1, 2).sum(1) + y[1:]

    n = Dim("n")
    model = compiled(function, torch.ones(6), torch.ones(4), dynamic=[{0: 2 * n}, {0: n + 1}])
    x, y = torch.randn(10), torch.randn(6)
    assert_agrees(model(x, y), function(x, y))
    with pytest.raises(ValueError, match="has size 7, but the exported shapes call for 6"):
        model(x, torch.ones(7))
    with pytest.raises(ValueError, match="has size 11, but the exported shapes call for 10"):
        model(torch.ones(11), y)


@pytest.mark.parametrize("strict", [False, True])
def test_a_call_must_take_the_branch_that_was_traced(strict):
    class Branching(nn.Module):
        def forward(self, x):
            return x + 1 if x.shape[0] % 3 == 0 else x - 1

    program = export(Branching(), (torch.ones(6),), dynamic_shapes=[{0: Dim.AUTO}], strict=strict)
    model = eyas.compile(program)
    assert model(torch.ones(9)).tolist() == [2] * 9
    with pytest.raises(ValueError, match=r"exported only for inputs where .* % 3"):
        model(torch.ones(7))


def test_sizes_from_data_are_bound_and_asserted():
    def function(x, count):
        n = count.item()
        torch._check(n >= 0)
        torch._check(n <= 5)
        return x[:n] * n, x[x > 0], x.nonzero(), torch.full((2,), x.sum().item() / 2)

    model, x = compiled(function, torch.ones(8), torch.tensor(2)), torch.randn(8)
    for count in map(torch.tensor, (0, 1, 5)):
        assert_agrees(model(x, count), function(x, count))
    with pytest.raises(ValueError, match="requires item <= 5, but item is 6"):
        model(x, 6)


def test_a_dynamic_integer_is_an_input():
    model = compiled(lambda x, n: x[:n] + n, torch.ones(9), 4, dynamic=[None, Dim.DYNAMIC])
    assert model(torch.zeros(9), 3).tolist() == [3, 3, 3]


def test_shapes_constants_and_outputs():
    def function(x, y):
        return (x + y).relu(), x

    n = Dim("n", max=8)
    program = exported(function, torch.ones(3), torch.ones(3), dynamic=[{0: n}, {0: n}])
    assert eyas.compile(program, shapes={"arguments_0": [5]}).inputs[1].shape == (5,)
    model = eyas.compile(program, constants={"arguments_1": [-3, 1]}, outputs=["add", "output_0"])
    assert [y.tolist() for y in model([1, 1])] == [[-2, 2], [0, 2]]
    with pytest.raises(eyas.InvalidModelError, match="at most 8"):
        eyas.compile(program, shapes={"arguments_0": [9]})
    with pytest.raises(eyas.InvalidModelError, match="did you mean 'relu'"):
        eyas.compile(program, outputs=["rellu"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_are_viewed_and_tied_ones_are_one_constant(dtype):
    model = nn.Sequential(nn.Embedding(300, 8), nn.Linear(8, 300, bias=False)).to(dtype)
    model[1].weight = model[0].weight
    module = import_pytorch(export(model, (torch.tensor([1, 2]),)))
    arrays = [op.value.array for op in module.walk() if isinstance(op, ops.Constant)]
    assert {array.ctypes.data for array in arrays} == {model[0].weight.data_ptr()}


def test_the_cache_tells_programs_apart_by_their_content(monkeypatch):
    compiles, original = [], api._compile_afresh
    monkeypatch.setattr(api, "_compile_afresh", lambda *a: compiles.append(original(*a)))
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    for expected, change in (1, 0), (1, 0), (2, 1):
        model.weight.data[1, 2] += change
        assert_agrees(eyas.compile(export(model, (x,)))(x), model(x))
        assert len(compiles) == expected


def test_a_saved_program_compiles_to_a_module_that_runs_without_pytorch(tmp_path):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Softplus()), torch.ones(5, 3)
    program = export(model, (torch.ones(4, 3),), dynamic_shapes=[{0: Dim("n")}])
    torch.export.save(program, tmp_path / "model.pt2")
    eyas.compile(tmp_path / "model.pt2").save(tmp_path / "model.eyas")
    script = (
        "import sys; sys.modules['torch'] = None; import eyas;"
        "print(*eyas.load('model.eyas')([[1.0] * 3] * 5).flat)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert_agrees(np.array(done.stdout.split(), np.float32), model(x).flatten())


def test_a_file_that_is_not_a_program_is_refused(tmp_path):
    (tmp_path / "text.pt2").write_text("weights")
    torch.save({}, tmp_path / "weights.pt2")
    for name, words in ("text", "not an archive"), ("weights", "not an archive"):
        with pytest.raises(eyas.InvalidModelError, match=words):
            eyas.compile(tmp_path / f"{name}.pt2")
    with pytest.raises(FileNotFoundError):
        eyas.compile(tmp_path / "absent.pt2")


def test_errors_name_the_line_of_the_model():
    class Model(nn.Module):
        def forward(self, x, ids):
            return functional.embedding(ids, x)

    class Random(nn.Module):
        def forward(self, x):
            return x + torch.rand(3)

    line = Model.forward.__code__.co_firstlineno + 1
    model = eyas.compile(export(Model(), (torch.ones(3, 2), torch.tensor([0]))))
    with pytest.raises(ValueError, match=rf"test_export.py:{line}:.*index -1 is out of range"):
        model(torch.ones(3, 2), [-1])
    with pytest.raises(eyas.UnsupportedModelError, match=rf"rand: .*test_export.py:{line + 4}:"):
        eyas.compile(export(Random(), (torch.ones(3),)))


def test_a_model_in_training_mode_is_told_to_call_eval():
    with pytest.raises(eyas.UnsupportedModelError, match=r"call `model.eval\(\)`"):
        eyas.compile(export(nn.Dropout(), (torch.ones(3),)))


def test_the_table_of_operators_is_current():
    assert PAGE.read_text(encoding="utf-8-sig") == page(), "run tools/pytorch_operator_table.py"
