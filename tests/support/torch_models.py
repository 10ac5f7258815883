"""Tiny Hugging Face models with seeded weights, and a comparison with eager PyTorch."""

import numpy as np
import torch
from torch.utils import _pytree as pytree

import eyas
from eyas.compiler.frontends.pytorch.tensors import as_array


class Calling(torch.nn.Module):
    """A function as a module, which is what `torch.export` takes."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def exported(function, *arguments, dynamic=None):
    shapes = dynamic and {"arguments": tuple(dynamic)}
    return torch.export.export(Calling(function), arguments, dynamic_shapes=shapes)


def compiled(function, *arguments, dynamic=None, **options):
    return eyas.compile(exported(function, *arguments, dynamic=dynamic), **options)


def assert_agrees(actual, expected, tolerance=1e-4):
    actual, expected = (
        [
            as_array(leaf) if isinstance(leaf, torch.Tensor) else np.asarray(leaf)
            for leaf in pytree.tree_leaves(tuple(tree) if isinstance(tree, tuple) else tree)
            if leaf is not None
        ]
        for tree in (actual, expected)
    )
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            wide = np.complex128 if ours.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(ours.astype(wide), theirs.astype(wide), tolerance, tolerance)


def inputs_for(name, batch, length):
    """Keyword arguments for one of the `tiny` models. The last sequence is padded."""
    torch.manual_seed(batch + length)
    if name in ("vit", "resnet"):
        return {"pixel_values": torch.randn(batch, 3, 32, 32)}
    inputs = {"input_ids": torch.randint(50, (batch, length))}
    if name in ("bert", "t5"):
        inputs["attention_mask"] = torch.ones(batch, length, dtype=torch.int64)
        inputs["attention_mask"][-1, length // 2 + 1 :] = 0
    if name == "t5":
        inputs["decoder_input_ids"] = torch.randint(50, (batch, length // 2 + 1))
    return inputs


def tiny(name):
    import transformers as t

    text = {"vocab_size": 50, "bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.2}
    layers = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    layers["num_attention_heads"] = 4
    makers = {
        "llama": lambda: t.LlamaForCausalLM(
            t.LlamaConfig(
                **text, **layers, num_key_value_heads=2, tie_word_embeddings=True, use_cache=False
            )
        ),
        "gpt2": lambda: t.GPT2LMHeadModel(
            t.GPT2Config(**text, n_embd=32, n_layer=2, n_head=4, n_positions=64, use_cache=False)
        ),
        "bert": lambda: t.BertModel(t.BertConfig(**text, **layers, max_position_embeddings=64)),
        "vit": lambda: t.ViTModel(t.ViTConfig(**layers, image_size=32, patch_size=8)),
        "t5": lambda: t.T5Model(
            t.T5Config(
                vocab_size=50,
                d_model=32,
                d_kv=8,
                d_ff=48,
                num_layers=1,
                num_heads=4,
                use_cache=False,
            )
        ),
        "resnet": lambda: t.ResNetModel(
            t.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2])
        ),
    }
    torch.manual_seed(0)
    return makers[name]().eval()
