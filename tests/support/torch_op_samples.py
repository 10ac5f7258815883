"""Calls of ATen ops, as they occur when PyTorch's own OpInfo samples are run in f32."""

import functools
import os
import random
from typing import NamedTuple

import pytest
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from eyas.compiler.frontends.pytorch.registry import op_name

op_db = pytest.importorskip("torch.testing._internal.common_methods_invocations").op_db

USES_ALL_SAMPLES = bool(os.environ.get("EYAS_ALL_SAMPLES"))
# The OpInfo entries that reach an op, where none has the op's own name.
ENTRIES = {
    "_adaptive_avg_pool2d": "adaptive_avg_pool2d",
    "_adaptive_avg_pool2d_backward": "adaptive_avg_pool2d",
    "_adaptive_avg_pool3d": "adaptive_avg_pool3d",
    "_cdist_forward": "cdist",
    "_embedding_bag_forward_only": "embedding_bag",
    "_fft_c2r": "irfft irfftn",
    "_fft_r2c": "rfft rfftn",
    "_local_scalar_dense": "item",
    "_log_softmax": "log_softmax",
    "_native_batch_norm_legit_no_training": "_native_batch_norm_legit",
    "_pdist_forward": "pdist",
    "_softmax": "softmax",
    "_to_copy": "to half long bool",
    "alias": "alias_copy",
    "avg_pool2d_backward": "avg_pool2d",
    "col2im": "unfold",
    "constant_pad_nd": "constant_pad_nd pad",
    "convolution": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "convolution_backward": "conv1d conv2d conv_transpose1d conv_transpose2d",
    "embedding_dense_backward": "embedding",
    "index": "__getitem__",
    "max_pool2d_with_indices": "max_pool2d",
    "max_pool2d_with_indices_backward": "max_pool2d",
    "max_pool3d_with_indices": "max_pool3d",
    "native_dropout": "dropout",
    "native_group_norm": "group_norm",
    "native_group_norm_backward": "group_norm",
    "native_layer_norm_backward": "native_layer_norm",
    "rand": "rand_like",
    "reflection_pad1d": "pad",
    "reflection_pad2d": "pad",
    "reflection_pad3d": "pad",
    "replication_pad2d": "pad",
    "replication_pad3d": "pad",
    "replication_pad1d": "pad",
    "grid_sampler": "grid_sample",
    "linalg_vector_norm": "vector_norm",
    "_fft_c2c": "fftn ifftn",
}


class Call(NamedTuple):
    op: object
    args: tuple
    kwargs: dict

    def __str__(self):
        shown = pytree.tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", self[1:])
        return f"{self.op}{shown}"


def aten_ops():
    qualified = (name.partition("::") for name in torch._C._dispatch_get_all_op_names())
    parts = (name.partition(".") for namespace, _, name in qualified if namespace == "aten")
    ops = (getattr(getattr(torch.ops.aten, stem), end or "default") for stem, _, end in parts)
    return dict(sorted((op_name(op), op) for op in ops))


def share_of(samples, count):
    is_whole = USES_ALL_SAMPLES or len(samples) <= count
    return samples if is_whole else random.Random(0).sample(samples, count)


def copied(tree):
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), tree)


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.calls.append(Call(op, *copied((args, kwargs or {}))))
        with self:
            result = op.decompose(*args, **(kwargs or {}))
        return op(*args, **(kwargs or {})) if result is NotImplemented else result


@functools.lru_cache(maxsize=8)
def _recorded(entry, backward):
    recorder = _Recorder()
    for info in op_db:
        if info.name.rpartition(".")[2] != entry:
            continue
        dtype = torch.float32 if info.supports_dtype(torch.float32, "cpu") else torch.int64
        if not info.supports_dtype(dtype, "cpu"):
            continue
        torch.manual_seed(0)
        for sample in share_of(list(info.sample_inputs("cpu", dtype, backward)), 50):
            # In inference mode, the recorder sees composite ops before they are taken apart.
            with torch.inference_mode(not backward), recorder:
                result = pytree.tree_leaves(info(sample.input, *sample.args, **sample.kwargs))[0]
                if backward and result.requires_grad:
                    result.backward(torch.randn_like(result))
    return copied(recorder.calls)


def _with_scalar(call, position):
    """The same with one operand as a number, which is how `.Scalar` overloads take it."""
    operand = call.args[position]
    if isinstance(operand, torch.Tensor):
        operand = operand.flatten()[0].item() if operand.numel() else 1
    return (*call.args[:position], operand, *call.args[position + 1 :]), call.kwargs


def _same(call):
    return call.args, call.kwargs


def _of_input(*more):
    return lambda call: ((call.args[0], *more), {})


def _scalar_first(call):
    return _with_scalar(call, 0)


def _scalar_second(call):
    return _with_scalar(call, 1)


# Eager PyTorch never calls these itself. Each takes another op's calls, with adapted arguments.
ADAPTED = {
    "_native_batch_norm_legit_no_training": (
        "_native_batch_norm_legit",
        lambda call: ((*call.args[:5], *call.args[6:]), {}),
    ),
    "_native_batch_norm_legit_functional": ("_native_batch_norm_legit", _same),
    "_embedding_bag": ("_embedding_bag_forward_only", _same),
    "alias": ("alias_copy", _same),
    "clamp": ("hardtanh", lambda call: ((*call.args, -1, 1)[:3], {})),
    "any.dims": ("any.dim", lambda call: ((call.args[0], [call.args[1]], *call.args[2:]), {})),
    "atan2.out": ("atan2", lambda call: (call.args, {"out": torch.atan2(*call.args)})),
    "copy": ("add.Tensor", lambda call: ((call.args[0] + call.args[1], call.args[1]), {})),
    "div.Scalar_mode": ("div.Tensor_mode", _scalar_second),
    "fill.Scalar": ("full_like", lambda call: (call.args, {})),
    "native_dropout": ("dropout", _same),
    "pow.Scalar": ("pow.Tensor_Tensor", _scalar_first),
    "pow.Tensor_Scalar": ("pow.Tensor_Tensor", _scalar_second),
    "rand": ("randn", _same),
    "randperm": ("randn", lambda call: ((sum(call.args[0]),), {})),
    "scatter.value": ("scatter.src", lambda call: _with_scalar(call, 3)),
    "sym_is_contiguous": ("t", _of_input()),
    "sym_numel": ("t", _of_input()),
    "sym_size.int": ("topk", _of_input(0)),
    "sym_storage_offset": ("t", _of_input()),
    "sym_stride.int": ("topk", _of_input(0)),
}


def _calls_named(name):
    stem = name.partition(".")[0]
    backward = stem.endswith("backward") or stem == "col2im"
    entries = f"interpolate {stem}" if "upsample" in stem else ENTRIES.get(stem, stem)
    recorded = (_recorded(entry, backward) for entry in entries.split())
    return [call for calls in recorded for call in calls if op_name(call.op) == name]


def calls_of(op):
    """Those that eager PyTorch accepts."""
    name = op_name(op)
    source, adapt = ADAPTED.get(name, (name, _same))
    if name.endswith(".Scalar") and name not in ADAPTED:
        source, adapt = name.replace("Scalar", "Tensor"), _scalar_second
    calls = [Call(op, *adapt(call)) for call in _calls_named(source)]
    return calls if source == name else [call for call in calls if _is_valid(call)]


def _is_valid(call):
    try:
        call.op(*copied(call.args), **copied(call.kwargs))
    except RuntimeError, IndexError:
        return False
    return True
