"""Every Core ATen op, exported and compiled, against eager PyTorch on its OpInfo samples.

A few samples of each op run by default. With EYAS_ALL_SAMPLES=1, all do.
"""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from support.torch_models import assert_agrees, compiled

pytest.importorskip("expecttest")  # OpInfo needs it.
from support.torch_op_samples import calls_of, copied, core_ops, share_of  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402

import eyas

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::UserWarning")]

CORE_OPS = core_ops()
SAMPLES_IN_A_PROGRAM = 24
DEFAULT_SAMPLES = 3
# Some or all samples of these are refused, with these words.
REFUSED = {
    "as_strided": "outside its operand",
    "native_dropout": "training mode",
    "rand": "not supported",
    "randn": "not supported",
    "randperm": "not supported",
}


def defined_results(call, args, kwargs):
    """What PyTorch specifies of the results, and of what the op writes to."""
    name = call.op.__name__.partition(".")[0]
    if call.op._schema.is_mutable:
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    results = call.op(*args, **kwargs)
    if name.startswith("empty"):
        return torch.zeros_like(results)
    if name == "resize_":
        return results.flatten()[: call.args[0].numel()]
    if name == "_embedding_bag":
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
    for call, expected in zip(calls, run(*tensors), strict=True):
        expected = [leaf for leaf in pytree.tree_leaves(expected) if leaf is not None]
        try:
            assert_agrees([next(actual) for _ in expected], expected)
        except AssertionError as error:
            raise AssertionError(f"{call}: {error}") from None


@pytest.mark.parametrize("name", CORE_OPS)
def test_an_op_agrees_with_eager_or_is_refused(name):
    calls = share_of(calls_of(CORE_OPS[name]), DEFAULT_SAMPLES)
    assert calls
    size = 1 if name in REFUSED else SAMPLES_IN_A_PROGRAM
    for start in range(0, len(calls), size):
        try:
            check(calls[start : start + size])
        except eyas.UnsupportedModelError as error:
            if name not in REFUSED or REFUSED[name] not in str(error):
                raise


def test_at_least_95_percent_of_the_ops_have_no_refused_sample():
    assert REFUSED.keys() <= CORE_OPS.keys()
    assert len(REFUSED) <= 0.05 * len(CORE_OPS)
