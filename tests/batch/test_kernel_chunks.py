import time

import numpy as np
import pytest
from support.onnx_models import parse_model

import eyas
from eyas.batch import helpers
from eyas.compiler.targets.llvm_cpu import chunks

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
    """Makes a small model count as a large one, and gathers the jobs that LLVM gets here."""
    jobs, run_job = [], chunks.run_job
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 5_000)
    monkeypatch.setattr(chunks, "run_job", lambda job, how: jobs.append(job) or run_job(job, how))
    return jobs


def test_chunks_give_the_same_bytes_on_any_number_of_cores(compiled_here, monkeypatch):
    def compile_with(cores):
        compiled_here.clear()
        monkeypatch.setattr(helpers, "spare_cores", lambda: cores)
        return eyas.compile(parse_model(MODEL), cache=False), len(compiled_here)

    (alone, chunk_count), (helped, own_share) = compile_with(1), compile_with(3)
    assert chunk_count > 3 and own_share < chunk_count
    assert helped.file.data[:] == alone.file.data[:]
    x, w = (np.random.default_rng(0).standard_normal((n, 24), np.float32) / 4 for n in (7, 24))
    powers = np.exp(np.sin(x @ w) @ w)
    np.testing.assert_allclose(helped(x, w), powers / powers.sum(1, keepdims=True), rtol=1e-5)


def test_a_small_model_starts_no_process(monkeypatch):
    monkeypatch.setattr(helpers, "ThreadPoolExecutor", lambda *_: pytest.fail("a pool was started"))
    relu = "g (float[n] x) => (float[n] y) { y = Relu(x) }"
    assert eyas.compile(parse_model(relu), cache=False).outputs[0].name == "y"


def test_a_job_that_fails_in_a_helper_is_run_here(monkeypatch):
    monkeypatch.setattr(helpers, "spare_cores", lambda: 2)
    failing = helpers.Helpers(lambda n: n // 0)
    for job in 1, 2:
        failing.start(job)
    assert failing.finish([1, 2, 3], lambda n: time.sleep(0.05) or n) == [1, 2, 3]
    failing.close()


def test_the_chunks_that_start_early_are_those_that_are_linked(compiled_here, monkeypatch):
    started = []
    monkeypatch.setattr(helpers, "spare_cores", lambda: 1)
    monkeypatch.setattr(helpers.Helpers, "start", lambda *given: started.append(given[1]))
    eyas.compile(parse_model(MODEL), cache=False)
    assert len(started) > len({*started}) > 2 and {*started} <= {*compiled_here}
