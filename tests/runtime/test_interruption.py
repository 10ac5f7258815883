import os
import signal
import threading

import numpy as np
import onnx.parser
import pytest
from support.programs import with_options

import eyas

COUNT = """
<ir_version: 10, opset_import: ["": 21]>
count (int64 trips, float[2] x) => (float[2] y) {
    yes = Constant <value = bool {1}> ()
    y = Loop (trips, yes, x) <body = step (int64 i, bool go, float[2] a) => (bool on, float[2] b) {
        one = Constant <value = float {1}> ()
        on = Identity (go)
        b = Add (a, one)
    }>
}"""
FOR_EVER, ZEROS = 1 << 46, np.zeros(2, np.float32)


@pytest.fixture(scope="module")
def model():
    return eyas.compile(onnx.parser.parse_model(COUNT))


@pytest.mark.parametrize("interpret", [False, True])
def test_a_timeout_ends_an_endless_loop_and_leaves_the_module_usable(model, interpret):
    model = with_options(model, interpret=interpret)
    with pytest.raises(TimeoutError, match="ran past its timeout") as caught:
        model.run([FOR_EVER, ZEROS], timeout=0.02)
    assert isinstance(caught.value, eyas.DeadlineError)
    assert model.run([3, ZEROS], timeout=60).tolist() == [3, 3]


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "1"])
def test_a_timeout_is_a_positive_number(model, timeout):
    with pytest.raises(eyas.ArgumentError, match="positive number of seconds"):
        model.run([3, ZEROS], timeout=timeout)


@pytest.fixture
def on_sigint():
    """Installs a handler, and sends the signal once the test's call is under way."""
    before, timer = signal.getsignal(signal.SIGINT), None

    def install(handler):
        nonlocal timer
        signal.signal(signal.SIGINT, handler)
        timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
        timer.start()

    yield install
    timer.join()
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_an_endless_loop(model, on_sigint):
    with pytest.raises(KeyboardInterrupt):
        on_sigint(signal.default_int_handler)
        model(FOR_EVER, ZEROS)
    assert model(3, ZEROS).tolist() == [3, 3]


def test_a_signal_handler_that_returns_lets_the_call_go_on(model, on_sigint):
    seen = []
    on_sigint(lambda number, frame: seen.append(frame.f_code.co_name))
    with pytest.raises(eyas.DeadlineError):
        model.run([FOR_EVER, ZEROS], timeout=1)
    assert seen == ["serve"]  # During the call, not after it.
