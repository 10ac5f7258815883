"""Core ATen and the other imported ops, compiled, against eager PyTorch on its OpInfo samples.

A few samples of each op run by default. With EYAS_ALL_SAMPLES=1, all do.
"""

import pytest
import torch
from support.torch_models import assert_agrees, compiled
from support.torch_op_samples import USES_ALL_SAMPLES, aten_ops, calls_of, copied, share_of
from torch.utils import _pytree as pytree

import eyas
from eyas.compiler.frontends.pytorch import ops as _registered  # noqa: F401
from eyas.compiler.frontends.pytorch.registry import is_imported

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::UserWarning")]

OPS = aten_ops()
CORE_OPS = [name for name, op in OPS.items() if torch.Tag.core in op.tags]
OTHER_OPS = [name for name in OPS if is_imported(name) and name not in CORE_OPS]
SAMPLES_IN_A_PROGRAM = 24
DEFAULT_SAMPLES = 3
# Some or all samples of these are refused, with these words.
REFUSED = {
    "as_strided": "outside its operand",
    "as_strided_copy": "outside its operand",
    "dropout": "training mode",
    "scaled_dot_product_attention": "training mode",
    "native_dropout": "training mode",
    "rand": "not supported",
    "randn": "not supported",
    "randperm": "not supported",
}
# For a row of one element, eager f32 gives 2e-4 where the answer is 0, so eager f64 is the oracle.
INEXACT_IN_EAGER = {"native_layer_norm_backward.default"}


def defined_results(call, args, kwargs):
    """What PyTorch specifies of the results, and of what the op writes to."""
    name = call.op.__name__.partition(".")[0]
    if call.op._schema.is_mutable or name == "batch_norm":
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    if name == "masked_select":  # Export bounds the result by the size before broadcasting.
        args = torch.broadcast_tensors(*args)
    results = call.op(*args, **kwargs)
    if "empty" in name:
        return torch.zeros_like(results)
    if name == "resize_":
        return results.flatten()[: call.args[0].numel()]
    if name.startswith("_embedding_bag"):
        return results[0]
    if name == "topk" and args[4:] == (False,):
        return [result.sort(args[2])[0] for result in results]
    if name == "_native_batch_norm_legit" and len(args) == 8:
        return (results if args[5] else results[0]), args[3:5]
    return results


def check(calls):
    leaves, structure = pytree.tree_flatten([(call.args, call.kwargs) for call in calls])
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    tensors = copied([leaves[i] for i in places])

    def run(*tensors):
        filled = dict(enumerate(leaves)) | dict(zip(places, tensors, strict=True))
        arguments = pytree.tree_unflatten(filled.values(), structure)
        return [defined_results(c, *pair) for c, pair in zip(calls, arguments, strict=True)]

    actual = compiled(run, *tensors, cache=False)(*tensors)
    actual = iter(actual if isinstance(actual, tuple) else [actual])
    if calls[0].op.__name__ in INEXACT_IN_EAGER:
        exact = run(*(tensor.double() for tensor in tensors))
        expectations = pytree.tree_map_only(torch.Tensor, torch.Tensor.float, exact)
    else:
        expectations = run(*tensors)
    for call, expected in zip(calls, expectations, strict=True):
        expected = [leaf for leaf in pytree.tree_leaves(expected) if leaf is not None]
        try:
            assert_agrees([next(actual) for _ in expected], expected)
        except AssertionError as error:
            raise AssertionError(f"{call}: {error}") from None


def check_samples(name, calls):
    calls = share_of(calls, DEFAULT_SAMPLES)
    size = 1 if name in REFUSED else SAMPLES_IN_A_PROGRAM
    for start in range(0, len(calls), size):
        try:
            check(calls[start : start + size])
        except eyas.UnsupportedModelError as error:
            if name not in REFUSED or REFUSED[name] not in str(error):
                raise


@pytest.mark.parametrize("name", CORE_OPS)
def test_a_core_op_agrees_with_eager_or_is_refused(name):
    calls = calls_of(OPS[name])
    assert calls
    check_samples(name, calls)


def test_at_least_95_percent_of_the_core_ops_may_not_be_refused():
    assert len(REFUSED.keys() & CORE_OPS) <= 0.05 * len(CORE_OPS)


@pytest.mark.parametrize("name", OTHER_OPS if USES_ALL_SAMPLES else share_of(OTHER_OPS, 20))
def test_another_imported_op_agrees_with_eager_or_is_refused(name):
    if not (calls := calls_of(OPS[name])):
        pytest.skip("no OpInfo entry of its name calls it")
    check_samples(name, calls)
