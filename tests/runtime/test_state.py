import functools
import pickle
import threading

import numpy as np
import pytest
from support.programs import as_list, assert_close, lowered, module_bytes, module_of, with_options

import eyas
from eyas.compiler.flow.ops import Dispatch
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.interpreter import interpret
from eyas.compiler.graph.state import declare_state, load_state, update_state
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.core import Block
from eyas.compiler.ir.text import parse_module, print_op
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType
from eyas.tools.profile import profile
from eyas.tools.verify import verify

ROW = TensorType((4,), DType.F32)


def stateful(step, initial, *types):
    """`step(builder, loaded, *arguments)` gives the updates by name, and the results."""
    block = Block(types)
    b = GraphBuilder(block)
    loaded = {name: load_state(b, name, Dense(array).type) for name, array in initial.items()}
    updates, results = step(b, loaded, *block.arguments)
    update_state(b, updates)
    module = module_of(block, results)
    for name, array in initial.items():
        declare_state(module, name, array)
    return module


def put_rows(b, target, rows, first):
    coordinates = [b.add(b.iota(rows.shape, 0), first), b.iota(rows.shape, 1)]
    return b.scatter(target, coordinates, rows)


def accumulate(b, s, x):
    total = b.add(s["a"], x)
    return {"a": total}, [total]


def swap(b, s, x):
    return {"a": s["b"], "b": s["a"]}, [b.add(s["a"], x)]


def return_the_old_value(b, s, x):
    return {"a": x}, [s["a"]]


def read_the_old_value_late(b, s, x):
    new = b.apply("exp", x)
    return {"a": new, "b": new}, [b.mul(s["a"], b.reduce("add", new, [0])), s["b"]]


def reverse(b, s, x):
    return {"a": b.add(b.slice_axis(s["a"], 0, 3, 4, -1), x)}, [b.add(s["b"], x)]


def scatter_twice(b, s, x):
    row = b.reshape(x, (1, 4))
    once = put_rows(b, s["table"], row, 0)
    twice = put_rows(b, once, b.reshape(b.reduce("add", once, [0]), (1, 4)), 2)
    return {"table": twice}, [b.reduce("add", twice, [0])]


def scatter_and_read_each_step_late(b, s, x):
    once = put_rows(b, s["table"], b.reshape(x, (1, 4)), 0)
    twice = put_rows(b, once, b.reshape(b.mul(x, x), (1, 4)), 0)
    return {"table": twice}, [b.add(b.add(s["table"], once), twice)]


def scatter_from_itself(b, s, x):
    return {"table": put_rows(b, s["table"], b.slice_axis(s["table"], 0, 0, 2), 1)}, [b.add(x, x)]


def scatter_without_updating(b, s, x):
    return {}, [b.reduce("add", put_rows(b, s["table"], b.reshape(x, (1, 4)), 1), [0])]


INITIAL = {
    "a": np.arange(4, dtype=np.float32),
    "b": np.zeros(4, np.float32),
    "table": np.arange(12, dtype=np.float32).reshape(3, 4),
}


@pytest.mark.parametrize(
    "step",
    [
        accumulate,
        swap,
        return_the_old_value,
        read_the_old_value_late,
        reverse,
        scatter_twice,
        scatter_and_read_each_step_late,
        scatter_from_itself,
        scatter_without_updating,
    ],
)
def test_calls_see_the_state_that_the_call_before_left(step):
    module = parse_module(print_op(stateful(step, INITIAL, ROW)), "state.mlir")
    native = eyas.load(module_bytes(module, ["llvm-cpu", "reference"]))
    models = native, with_options(native, interpret=True), with_options(native, device="reference")
    states = dict(INITIAL)
    for x in np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32):
        expected = interpret(module.functions[0], [x], states)
        for model in models:
            for actual, wanted in zip(as_list(model(x)), expected, strict=True):
                assert_close(actual, wanted)
            for name, wanted in states.items():
                assert_close(model.state[name], wanted)


def cache_module(length):
    def append(b, s, rows, past):
        cache = put_rows(b, s["cache"], rows, past.shape[0])
        used = b.slice_axis(cache, 0, 0, past.shape[0] + rows.shape[0])
        return {"cache": cache}, [b.reduce("add", used, [0])]

    rows, past = (dims.symbol("n"), 4), (dims.symbol("past"),)
    initial = {"cache": np.zeros((length, 4), np.float32)}
    return stateful(append, initial, TensorType(rows, DType.F32), TensorType(past, DType.BOOL))


def test_a_cache_is_updated_in_place_and_takes_no_room_in_the_file():
    module = cache_module(1 << 22)
    assert len(lowered(module, until="flow").functions[0].body.ops(Dispatch)) == 2
    assert "hal.arena" in (text := print_op(lowered(module, until="hal")))
    assert str(16 << 22) not in text  # No intermediate has the cache's size.
    data = module_bytes(module)
    assert len(data) < 1 << 16
    model = eyas.load(data)
    assert model(np.ones((3, 4)), np.ones(0, bool)).tolist() == [3] * 4
    assert model(np.ones((1, 4)), np.ones(3, bool)).tolist() == [4] * 4


@pytest.fixture(scope="module")
def counter_bytes():
    return module_bytes(stateful(accumulate, {"a": INITIAL["a"]}, ROW))


def test_sessions_are_independent_and_can_be_reset_set_and_pickled(counter_bytes):
    model, one = eyas.load(counter_bytes), np.ones(4, np.float32)
    model(one)
    session = model.session()
    assert (session(one).tolist(), model(one).tolist()) == ([1, 2, 3, 4], [2, 3, 4, 5])
    assert pickle.loads(pickle.dumps(model))(one).tolist() == [3, 4, 5, 6]
    model.state.reset()
    assert model(one).tolist() == [1, 2, 3, 4]
    model.state["a"] = [9, 9, 9, 9]
    assert model(one).tolist() == [10] * 4
    with pytest.raises(eyas.ArgumentError, match=r"state 'a' has shape \(4,\), not \(2,\)"):
        model.state["a"] = [1, 2]


def test_state_can_be_an_input_but_not_an_output_buffer():
    def step(b, s, x):
        new = b.add(b.slice_axis(x, 0, 3, 4, -1), 10)
        return {"a": new}, [b.mul(x, b.reduce("add", new, [0]))]

    model = eyas.load(module_bytes(stateful(step, {"a": INITIAL["a"]}, ROW)))
    assert model(model.state["a"][:]).tolist() == [0, 46, 92, 138]
    with pytest.raises(eyas.ArgumentError, match="is state"):
        model.run([INITIAL["a"]], out=model.state["a"])


def test_concurrent_calls_on_one_session_lose_no_update(counter_bytes):
    model = eyas.load(counter_bytes)
    work = lambda: [model(np.ones(4, np.float32)) for _ in range(500)]  # noqa: E731
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert model.state["a"].tolist() == [2000, 2001, 2002, 2003]


def test_profile_and_verify_start_from_the_state_and_leave_it_alone():
    def look_up(b, s, x):
        place = b.checked_index(b.convert(s["a"], DType.I64), 1000, wraps=False)
        return {"a": b.add(s["a"], x)}, [place]

    model = eyas.load(module_bytes(stateful(look_up, INITIAL, ROW), ["llvm-cpu", "reference"]))
    ones = [np.ones(4, np.float32)]
    for tool in functools.partial(profile, runs=2), verify:
        model.state["a"] = [7, 7, 7, 7]
        tool(model, ones)
        assert model.state["a"].tolist() == [7, 7, 7, 7]
        model.state["a"] = [7, 7, 7, 1000]
        with pytest.raises(eyas.CheckError):
            tool(model, ones)
