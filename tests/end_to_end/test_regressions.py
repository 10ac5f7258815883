"""Faults that were found in use, each reduced to a few ops."""

import io
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.guard_pages import guarded_copy
from support.onnx_models import one_node_model, parse_model, run_onnxruntime
from support.programs import assert_close, lowered

import eyas
from eyas.api import CompileRequest, compile_and_map
from eyas.compiler import CompileOptions
from eyas.compiler.frontends.onnx import import_onnx
from eyas.compiler.vm.serialize import serialize
from eyas.runtime.module import run_options

MAPPINGS = Path("/proc/self/smaps")


@pytest.mark.skipif(not MAPPINGS.exists(), reason="needs Linux")
def test_mapped_weights_leave_memory_once_they_are_written(tmp_path):
    weights = np.random.default_rng(0).random((1024, 1024), np.float32)
    model, inputs = one_node_model("MatMul", [weights[:1], weights], stored=[1])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    module, file = lowered(import_onnx(tmp_path / "m.onnx")), io.BytesIO()
    serialize(module, file, {})
    pattern = rf"{re.escape(str(tmp_path))}/m\.data\n.*?Rss: +(\d+) kB"
    (resident,) = re.findall(pattern, MAPPINGS.read_text(), re.DOTALL)
    assert int(resident) * 1024 < weights.nbytes / 4
    assert_close(eyas.load(file.getvalue()).run(inputs), weights[:1] @ weights)


def test_products_of_many_clamped_sizes_compile_promptly():
    # Comparing the buffers' sizes took a search that grew as the fourth power of their terms.
    model = parse_model(
        """g (float[1,N,1] x, int64[6] pads) => (float[?,?,?] y, float[?,?,?] z)
        <int64[2] starts = {0,0}, int64[2] ends = {4611686018427387904,-1}, int64[2] axes = {2,1},
         int64[2] steps = {1,3}, int64 two = {2}, int64[1] first = {0}, int64[1] last = {2}> {
          padded = Pad (x, pads)  mean = ReduceMean (padded, last)  y = Mul (padded, mean)
          logs = LogSoftmax <axis = 0> (padded)  part = Slice (logs, starts, ends, axes, steps)
          sums = CumSum (part, two)  typical = ReduceMean (sums, first)  z = Mul (sums, typical)
        }"""
    )
    inputs = {"x": np.ones((1, 7, 1), np.float32), "pads": np.array([1, 0, 2, 0, -1, 1])}
    expected = run_onnxruntime(model, inputs)
    for result, wanted in zip(eyas.compile(model).run(inputs), expected, strict=True):
        assert_close(result, wanted)


def test_an_unoptimised_kernel_reads_no_more_than_one_float():
    text = """g (float x, float y) => (float a, float b, float c) {
        less = Less(x, y)  a = Where(less, x, y)  b = Abs(x)  c = Neg(y) }"""
    request = CompileRequest(("llvm-cpu",), options=CompileOptions(optimize=False))
    model = eyas.Module(compile_and_map(parse_model(text), request), run_options())
    assert model(*(guarded_copy(np.array(x, np.float32), "after") for x in (-2, 3))) == (-2, 2, -3)
