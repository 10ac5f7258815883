"""Threads, forks, exits and memory. Each test has a process to itself, and looks at it in /proc."""

import concurrent.futures
import multiprocessing
import sys
import textwrap

import numpy as np
import pytest
from support.onnx_models import parse_model
from support.processes import run_python

import eyas

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

_PRELUDE = """
import gc, os, signal, sys, threading, warnings
from pathlib import Path
import numpy as np
import eyas

def check(model, rows=4000):
    y = model(np.ones((rows, 64), np.float32))
    assert y.shape == (rows, 64) and (y[:, -1] == 64 * 65 // 2).all()

def call_for_ever(model):
    def call():
        while True:
            check(model, next(sizes) % 4000 + 2000)
            started.set()

    sizes, started = iter(range(0, 1 << 60, 997)), threading.Event()
    threading.Thread(target=call, daemon=True).start()
    started.wait()

def fork(work):
    warnings.simplefilter("ignore", DeprecationWarning)
    if (child := os.fork()) == 0:
        signal.alarm(20)  # Ends one that hangs.
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0

def thread_count():
    return len(os.listdir("/proc/self/task"))

def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

path = sys.argv[1]
model = eyas.load(path, threads=3)
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """The module has an arena as large as its input."""
    model = parse_model("""g (float[n, 64] x) => (y) {
        one = Constant<value_int = 1>()  sums = CumSum(x, one)  y = CumSum(sums, one) }""")
    eyas.compile(model).save(path := tmp_path_factory.mktemp("processes") / "m.eyas")
    return path


@pytest.fixture
def run(path):
    return lambda script: run_python(_PRELUDE + textwrap.dedent(script), path)


def test_many_modules_share_one_pool(run):
    counts = run("""
        before, models = thread_count(), [eyas.load(path, threads=3) for _ in range(20)]
        for model in models:
            check(model)
            print(thread_count() - before)
    """)
    assert counts.split() == ["2"] * 20


def test_a_child_can_call_while_its_parent_was_in_a_call(run):
    run("""
        def in_child():
            check(model)
            check(eyas.load(path, threads=2))
            assert thread_count() == 3

        for _ in range(2):
            call_for_ever(model)
        for _ in range(25):
            fork(in_child)
    """)


@pytest.mark.parametrize("loading", ["eyas.runtime.module.LoadedVariant", "eyas.runtime.pool.Pool"])
def test_a_child_can_call_while_its_parent_was_in_a_first_call(run, loading):
    run(f"""
        load, entered, forked = {loading}, threading.Event(), threading.Event()

        def load_slowly(*arguments):
            if not entered.is_set():
                entered.set()
                forked.wait()
            return load(*arguments)

        {loading} = load_slowly
        threading.Thread(target=check, args=[model], daemon=True).start()
        entered.wait()
        fork(lambda: check(model))
        forked.set()
    """)


def test_a_module_is_pickled_to_a_worker(path):
    spawning, x = multiprocessing.get_context("spawn"), np.ones((2, 64), np.float32)
    with concurrent.futures.ProcessPoolExecutor(1, spawning) as worker:
        y = worker.submit(eyas.load(path), x).result()
    np.testing.assert_array_equal(y, x.cumsum(1).cumsum(1))


@pytest.mark.parametrize("attempt", range(4))
def test_the_interpreter_exits_with_calls_in_flight(run, attempt):
    run("""
        for _ in range(4):
            call_for_ever(model)
            call_for_ever(eyas.load(path, threads=2))
    """)


def test_dropping_a_module_frees_its_code_and_mappings_at_once(run):
    run("""
        def holdings():
            lines = Path("/proc/self/maps").read_text().splitlines()
            code = [line for line in lines if " r-xp " in line and "/" not in line]
            return code, sum(path in line for line in lines), len(os.listdir("/proc/self/fd"))

        gc.disable()
        check(model)  # The pool is loaded for good.
        before, resident = holdings(), resident_bytes()
        others = [eyas.load(path) for _ in range(10)]
        for other in others:
            check(other, 40_000)
        assert all(new != old for new, old in zip(holdings(), before))
        assert resident_bytes() > resident + (100 << 20)
        del others, other
        assert holdings() == before
        assert resident_bytes() < resident + (30 << 20)
    """)


def test_one_huge_request_does_not_keep_its_memory(run):
    run("""
        check(model, 10)
        resident = resident_bytes()
        check(model, 1_100_000)
        assert resident_bytes() > resident + (250 << 20)
        check(model, 10)
        assert resident_bytes() < resident + (50 << 20)
    """)


def test_a_failed_allocation_leaves_the_module_usable(run):
    run("""
        from support.processes import cap_memory

        check(model)
        x = np.zeros((1 << 20, 64), np.float32)
        cap_memory(400 << 20)  # Room for the result or for the arena, but not for both.
        for _ in range(3):
            try:
                model(x)
                sys.exit("the call had more memory than it may")
            except eyas.OutOfMemoryError as error:
                assert "cannot allocate" in str(error)
            check(model)
    """)
