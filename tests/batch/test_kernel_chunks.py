import time

import numpy as np
import pytest
from support.onnx_models import parse_model

import eyas
from eyas.batch import helpers
from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS
from eyas.compiler.targets.llvm_cpu import chunks, llvm

MODEL = """
g (float[n, 24] x, float[24, 24] w) => (float[n, 24] y) {
    a = MatMul(x, w)
    b = Sin(a)
    c = MatMul(b, w)
    y = Softmax(c)
}
"""


@pytest.fixture
def compiled_here(monkeypatch):
    """Makes a small model count as a large one, and gathers the units that LLVM gets here."""
    units, compile_object = [], llvm.compile_object
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 10_000)

    def spy(unit, cpu, options=DEFAULT_LINK_OPTIONS, **how):
        units.extend([] if options.isolated else [unit])
        return compile_object(unit, cpu, options, **how)

    monkeypatch.setattr(llvm, "compile_object", spy)
    return units


def test_chunks_give_the_same_bytes_on_any_number_of_cores(compiled_here, monkeypatch):
    def compile_with(cores):
        compiled_here.clear()
        monkeypatch.setattr(helpers, "spare_cores", lambda: cores)
        return eyas.compile(parse_model(MODEL), cache=False), len(compiled_here)

    compile_with(1)  # The thread pool's code is compiled only the first time.
    (alone, chunk_count), (helped, own_share) = compile_with(1), compile_with(3)
    assert chunk_count > 3 and own_share < chunk_count
    assert helped.file.data[:] == alone.file.data[:]
    x, w = (np.random.default_rng(0).standard_normal((n, 24), np.float32) / 4 for n in (7, 24))
    powers = np.exp(np.sin(x @ w) @ w)
    np.testing.assert_allclose(helped(x, w), powers / powers.sum(1, keepdims=True), rtol=1e-5)


def test_a_small_model_starts_no_process(monkeypatch):
    monkeypatch.setattr(helpers, "ThreadPoolExecutor", lambda *_: pytest.fail("a pool was started"))
    assert eyas.compile(parse_model(MODEL)).outputs[0].name == "y"


def test_a_job_that_fails_in_a_helper_is_run_here(monkeypatch):
    monkeypatch.setattr(helpers, "spare_cores", lambda: 2)
    assert helpers.run_with_helpers(lambda n: time.sleep(0.05) or n, lambda n: n // 0, [1, 2]) == [
        1,
        2,
    ]
