"""The forms that later passes rely on for speed."""

from collections import Counter

import numpy as np
import pytest
from support.onnx_models import import_main, parse_model, run_interpreted

from eyas.compiler.graph import ops
from eyas.errors import CheckError


def imported(inputs, body, stored=""):
    stored = stored and f"<{stored}>"
    return import_main(parse_model(f"g ({inputs}) => (float y) {stored} {{ {body} }}"))


def op_counts(function):
    names = (op.name.partition(".")[2] for op in function.body)
    return Counter(name for name in names if name not in ("constant", "return"))


def test_shape_arithmetic_folds_into_the_reshape():
    body = """
        s = Shape(x)  n = Gather(s, zero)  m = Gather(s, one)  rows = Mul(n, m)
        listed = Unsqueeze(rows, axes)  shape = Concat <axis = 0> (listed, rest)
        z = Reshape(x, shape)  y = Add(z, bias)"""
    stored = "int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}, int64[2] rest = {-1, 4}"
    function = imported("float[n, m, 12] x, float[1, 3, 4] bias", body, stored)
    assert str(function.returned[0].type) == "tensor<{m * n}x3x4xf32>"
    assert op_counts(function) == {"reshape": 1, "broadcast": 1, "add": 1}


def test_one_size_from_data_leaves_the_others_known():
    body = "s = Shape(x)  shape = Concat <axis = 0> (s, k)  y = ConstantOfShape(shape)"
    function = imported("float[n, 5] x, int64[1] k", body)
    assert list(map(str, function.returned[0].shape[:2])) == ["n", "5"]
    assert op_counts(function)["bind"] == 1


@pytest.mark.parametrize("weights", ["float[4, 5]", "float[1, 1, 4, 5]"])
def test_weights_are_not_repeated_for_a_batch(weights):
    function = imported(f"float[n, 2, m, 4] x, {weights} w", "y = MatMul(x, w)")
    (contraction,) = function.body.ops(ops.Contract)
    assert contraction.lhs is function.arguments[0]
    assert contraction.rhs.shape == (4, 5)


def test_a_plain_gemm_has_no_scaling():
    function = imported(
        "float[2, 4] x, float[5, 4] w, float[2, 5] c", "y = Gemm <transB = 1> (x, w, c)"
    )
    assert op_counts(function) == {"transpose": 1, "contract": 1, "add": 1}


def test_a_constant_index_is_a_slice():
    function = imported("float[2, 7] x", "y = Gather <axis = 1> (x, k)", "int64 k = {-1}")
    assert op_counts(function) == {"slice": 1, "reshape": 1}


def test_indices_are_checked_before_they_are_broadcast():
    function = imported("float[9, 4] table, int64[n] ids", "y = Gather(table, ids)")
    (check,), (gather,) = function.body.ops(ops.CheckedIndex), function.body.ops(ops.Gather)
    assert check.source is function.arguments[1]
    assert isinstance(gather.coordinates[1].producer, ops.Iota)


def test_a_small_power_is_multiplied_out():
    assert op_counts(imported("float[n] x", "y = Pow(x, p)", "float p = {3}")) == {"mul": 2}


def test_a_transposed_convolution_reads_its_input_without_zeros_between():
    body = "y = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)"
    (convolution,) = imported("float[1, 3, 8, 8] x, float[3, 5, 4, 4] w", body).body.ops(
        ops.Convolve
    )
    assert convolution.source.shape == (1, 8, 8, 3)
    assert convolution.filter.shape == (2, 2, 3, 20)


def test_doubling_an_image_by_its_nearest_pixels_only_moves_elements():
    function = imported("float[1, 3, h, w] x", "y = Resize(x, , s)", "float[4] s = {1, 1, 2, 2}")
    assert set(op_counts(function)) == {"reshape", "broadcast"}


def test_a_computed_size_of_zero_copies_that_of_the_input():
    model = parse_model("""g (float[a, b] x, float[c, d] like) => (float[?, ?] y) {
        shape = Shape(like)  y = Reshape(x, shape)
    }""")

    def reshaped(old, new):
        inputs = {"x": np.zeros(old, np.float32), "like": np.zeros(new, np.float32)}
        return run_interpreted(model, None, inputs)[0].shape

    assert (reshaped((2, 3), (3, 2)), reshaped((0, 3), (0, 5))) == ((3, 2), (0, 5))
    assert (reshaped((2, 6), (0, 6)), reshaped((0, 5), (0, 0))) == ((2, 6), (0, 5))
    with pytest.raises(CheckError, match="cannot reshape 0 elements into 15"):
        reshaped((0, 3), (5, 0))
