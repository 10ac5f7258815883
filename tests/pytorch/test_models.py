"""Hugging Face architectures at a tiny size, through both entry points."""

import pytest
import torch
from support.torch_models import assert_agrees, inputs_for, tiny
from torch.export import Dim

import eyas
from eyas.compiler.frontends.pytorch.decomposition import imports_directly

pytestmark = pytest.mark.torch
pytest.importorskip("transformers")

NAMES = ("llama", "gpt2", "bert", "t5", "vit", "resnet")


def export(model, name):
    batch, length = Dim("batch", max=16), Dim("length", max=64)
    axes = {
        "pixel_values": {0: batch},
        "decoder_input_ids": {0: batch, 1: Dim("target", max=64)},
    }
    inputs = inputs_for(name, 2, 7)
    shapes = {key: axes.get(key, {0: batch, 1: length}) for key in inputs}
    return torch.export.export(model, (), inputs, dynamic_shapes=shapes)


@pytest.mark.parametrize("name", NAMES)
def test_an_exported_model_agrees_at_any_size(name):
    model = tiny(name)
    program = export(model, name)
    assert imports_directly(program.graph_module)
    compiled = eyas.compile(program)
    for sizes in (1, 1), (3, 1), (1, 9), (2, 64):
        inputs = inputs_for(name, *sizes)
        assert_agrees(compiled(**inputs), model(**inputs))


@pytest.mark.parametrize("name", NAMES[2:])
@torch.no_grad()
def test_a_model_agrees_under_torch_compile(name):
    model = tiny(name)
    compiled = torch.compile(model, backend="eyas", dynamic=name == "bert", fullgraph=True)
    for sizes in [(2, 7), (3, 12)] if name == "bert" else [(2, 7)]:
        inputs = inputs_for(name, *sizes)
        assert_agrees(compiled(**inputs), model(**inputs))


def test_a_bf16_model_is_as_close_to_f32_as_eager_is():
    model, inputs = tiny("llama").bfloat16(), inputs_for("llama", 2, 7)
    ours = torch.tensor(eyas.compile(export(model, "llama"))(**inputs).astype("float32"))
    theirs = model(**inputs).logits.float()
    exact = model.float()(**inputs).logits
    assert (ours - exact).norm() < 1.5 * (theirs - exact).norm()
