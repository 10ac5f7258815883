import concurrent.futures
import os
import pickle
import time
import weakref

import numpy as np
import pytest
from support.programs import build, module_bytes, with_options

import eyas
from eyas.compiler.ir.dims import symbol
from eyas.compiler.ir.location import NamedLocation
from eyas.compiler.ir.types import TensorType
from eyas.format.cpu_features import host_architecture
from eyas.format.dtypes import DType
from eyas.runtime.memory import allocate_pages

N = symbol("n")
TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
X, IDS = np.ones((3, 4), np.float32), np.array([1, 9, -1], np.int32)


def lookup(b, x, ids):
    b.location = NamedLocation("node 'embed' (Gather)")
    rows = b.insert_unit_dims(b.checked_index(ids, 10, wraps=True), [1])
    return b.add(x, b.gather(b.constant(TABLE), [rows, b.iota((N, 4), 1)])), ids


@pytest.fixture(scope="module")
def program():
    module = build(lookup, TensorType((N, 4), DType.F32), TensorType((N,), DType.I32))
    module.functions[0].input_names = ("x", "ids")
    module.functions[0].output_names = ("sum", "same")
    return module


@pytest.fixture(scope="module")
def model(program):
    return eyas.load(module_bytes(program, ["llvm-cpu", "reference"]))


def test_arguments_go_by_position_or_name_and_results_by_either(model):
    for results in model(X, IDS), model(ids=IDS, x=X), model(X, ids=IDS), model["main"](X, IDS):
        np.testing.assert_array_equal(results["sum"], X + TABLE[IDS])
        assert results["same"] is results[1]
    assert [str(spec) for spec in model.inputs] == ["x: float32[n, 4]", "ids: int32[n]"]


def test_results_belong_to_the_caller(model):
    first, same = model(X, IDS)
    kept = first.copy()
    model(X * 2, IDS)
    np.testing.assert_array_equal(first, kept)
    assert not np.shares_memory(same, IDS)


def test_a_large_result_is_recycled_only_when_no_view_of_it_is_left(model):
    ids = np.zeros(50_000, np.int32)
    x = np.zeros((len(ids), 4), np.float32)
    views = [model(x + i, ids)[0].T[0, ::7] for i in range(4)]
    views.append(np.from_dlpack(model(x + 4, ids)[0])[:, 0])
    addresses = {model(x - 1, ids)[0].ctypes.data for _ in range(5)}
    assert len(addresses) == 1
    assert [set(view.tolist()) for view in views] == [{i} for i in range(5)]


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "respell",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, 0)[::-2][::-1],
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: a.astype(np.float64),
        np.ndarray.tolist,
        OnlyDLPack,
        unaligned,
    ],
)
def test_inputs_as_people_give_them(model, respell):
    x = TABLE[:3] / 8
    np.testing.assert_array_equal(model(respell(x), respell(IDS))[0], x + TABLE[IDS])


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"x": X, "idz": IDS}, "no input called 'idz'; did you mean 'ids'"),
        ({"x": X}, r"missing input ids: int32\[n\]"),
        ({"x": X[:, :3], "ids": IDS}, r"'x' must have shape \[n, 4\], not \[3, 3\]"),
        ({"x": X, "ids": IDS[:2]}, "'ids': axis 0 has size 2, but must have size 3 like .* 'x'"),
        ({"x": X, "ids": IDS + 0.5}, "must be int32, not float64: converting would change 1.5"),
        ({"x": X, "ids": np.full(3, 1 << 31, np.uint32)}, "converting would change 2147483648"),
        ({"x": X * 1j, "ids": IDS}, "must be float32, not complex64"),
        ({"x": "text", "ids": IDS}, "must be float32"),
        ({"x": [[1], [1, 2]], "ids": IDS}, "'x' is not an array"),
    ],
)
def test_a_wrong_argument_is_named_and_the_module_stays_usable(model, named, message):
    with pytest.raises(ValueError, match=message) as caught:
        model(**named)
    assert isinstance(caught.value, eyas.EyasError)
    np.testing.assert_array_equal(model(X, IDS)[0], X + TABLE[IDS])


@pytest.mark.parametrize("options", [{}, {"interpret": True}, {"device": "reference"}])
def test_an_index_out_of_range_names_its_node(model, options):
    message = r"node 'embed' \(Gather\): index -11 is out of range for an axis of size 10"
    with pytest.raises(eyas.CheckError, match=message):
        with_options(model, **options)(X, np.array([0, -11, 2], np.int32))


def test_supplied_buffers_are_filled_or_refused_untouched(model):
    out = np.zeros((3, 4), np.float32)
    assert model.run([X, IDS], out={"sum": out})["sum"] is out
    np.testing.assert_array_equal(out, X + TABLE[IDS])
    refused = {
        r"must have shape \[3, 4\]": np.zeros((4, 3), np.float32),
        "must be a NumPy array of float32": np.zeros((3, 4)),
        "C-contiguous": np.zeros((4, 3), np.float32).T,
        "overlaps an input": X,
    }
    for message, buffer in refused.items():
        before = buffer.copy()
        with pytest.raises(eyas.ArgumentError, match=message):
            model.run({"x": X, "ids": IDS}, out=[buffer, None])
        np.testing.assert_array_equal(buffer, before)


def check_random_call(model, seed):
    numbers = np.random.default_rng(seed)
    ids = numbers.integers(0, 10, numbers.choice([1, 50, 30_000]), np.int32)
    x = numbers.standard_normal((len(ids), 4), np.float32)
    np.testing.assert_array_equal(model(x, ids)[0], x + TABLE[ids])


def test_many_threads_call_one_module(model):
    shared = with_options(model, threads=3)
    with concurrent.futures.ThreadPoolExecutor(6) as callers:
        list(callers.map(lambda seed: check_random_call(shared, seed), range(300)))


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_starts_threads_of_its_own(model):
    shared, ids = with_options(model, threads=2), np.zeros(100_000, np.int32)
    x = np.zeros((len(ids), 4), np.float32)
    expected = shared(x, ids)[0]
    if (child := os.fork()) == 0:
        try:
            os._exit(not np.array_equal(shared(x, ids)[0], expected))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_module_can_be_pickled(model):
    check_random_call(pickle.loads(pickle.dumps(model)), 0)


@pytest.mark.parametrize("interpret", [False, True])
def test_sizes_beyond_any_memory_are_an_error(interpret):
    def cube(b, size):
        n = b.bind_size(size, "n")
        return b.full((n, n, n), 1, DType.F32)

    model = eyas.load(module_bytes(build(cube, TensorType((), DType.I64))))
    model = with_options(model, interpret=interpret)
    for size, message in (1 << 18, "cannot allocate"), (1 << 30, "overflow"):
        with pytest.raises(MemoryError, match=message):
            model(size)
    with pytest.raises(eyas.CheckError, match="is negative: -1"):
        model(-1)
    assert model(2).shape == (2, 2, 2)


def test_a_module_for_another_machine_fails_only_when_called(program):
    other = "x86-64-v4" if host_architecture() == "aarch64" else "aarch64"
    foreign = eyas.load(module_bytes(program, [f"llvm-cpu:{other}"]))
    assert len(foreign.inputs) == 2
    with pytest.raises(eyas.ExecutionError, match=f"cannot run the module: llvm-cpu:{other} needs"):
        foreign(X, IDS)
    check_random_call(eyas.load(module_bytes(program, [f"llvm-cpu:{other}", "llvm-cpu"])), 0)


@pytest.fixture
def greedy():
    """A model whose arenas are huge, and a weak reference to each that it has had."""
    blocks = []

    def allocate_huge(size_bytes):
        block = allocate_pages(max(size_bytes, 1 << 30))  # Untouched pages cost nothing.
        blocks.append(weakref.ref(block))
        return block

    def twice_scanned(b, x):
        return b.scan("add", b.scan("add", x, 0), 0)

    model = eyas.load(module_bytes(build(twice_scanned, TensorType((N,), DType.F32))))
    return with_options(model, allocate_block=allocate_huge), blocks


def test_a_huge_arena_is_given_back_when_the_shapes_change(greedy):
    model, blocks = greedy
    for length in 3, 3, 2:
        np.testing.assert_array_equal(model(np.ones(length, np.float32)), [1, 3, 6][:length])
    assert [block() is None for block in blocks] == [True, False]


@pytest.mark.parametrize("keeps_calling", [False, True])
def test_a_huge_arena_is_given_back_after_a_while(greedy, monkeypatch, keeps_calling):
    monkeypatch.setattr("eyas.runtime.frame._HUGE_SECONDS", 0.01)
    (model, blocks), x = greedy, np.ones(3, np.float32)
    model(x)
    for _ in range(10_000):
        if blocks[0]() is None:
            break
        time.sleep(0.001)
        assert not keeps_calling or model(x).tolist() == [1, 3, 6]
    assert blocks[0]() is None
    assert model(x).tolist() == [1, 3, 6]
