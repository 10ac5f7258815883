"""Integer products and packed weights, compiled."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import one_node_model, run_onnxruntime
from support.onnx_node_cases import run_on_backend
from support.programs import assert_close

import eyas
from eyas.compiler.graph.composites.gguf_blocks import FORMATS

rng = np.random.default_rng(0)


def u8(*shape):
    return rng.integers(0, 256, shape).astype(np.uint8)


def test_integer_products_are_exact_with_a_zero_point_for_each_row_and_column():
    x, w, x_zero, w_zero = u8(7, 300), u8(300, 19).view(np.int8), u8(7), u8(19).view(np.int8)
    (y,) = run_on_backend(*one_node_model("MatMulInteger", [x, w, x_zero, w_zero], stored=[1, 3]))
    assert_close(y, (x.astype(np.int32) - x_zero[:, None]) @ (w.astype(np.int32) - w_zero))


@pytest.mark.parametrize("groups", [1, 8])
def test_a_quantized_convolution_pads_with_its_zero_point(groups):
    scales = rng.uniform(0.001, 0.002, 8).astype(np.float32)
    inputs = [u8(2, 8, 7, 6), np.float32(0.1), np.uint8(90), u8(8, 8 // groups, 3, 3), scales]
    inputs += [np.full(8, 131, np.uint8), np.float32(0.2), np.uint8(128), u8(8).astype(np.int32)]
    model = one_node_model("QLinearConv", inputs, stored=range(1, 9), pads=[1] * 4, group=groups)
    assert_close(run_on_backend(*model)[0], run_onnxruntime(*model)[0])


@pytest.mark.parametrize("name", FORMATS)
def test_packed_blocks_decode_as_the_standard_says(name):
    format = FORMATS[name]
    attributes = {"format": f"gguf:{name}", "shape": [8, 2 * format.elements]}
    model, inputs = one_node_model(
        "DequantizePacked", [u8(16 * format.size_bytes)], opset=29, **attributes
    )
    with np.errstate(all="ignore"):  # Random bytes make infinite scales too.
        (expected,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(run_on_backend(model, inputs)[0], expected, rtol=1e-6)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("op_type", ["MatMulNBits", "DequantizeLinear"])
def test_weights_in_blocks_stay_narrow(op_type, has_zero_points):
    depth, width, block = 256, 144, 32
    scales = rng.normal(size=(width, depth // block)).astype(np.float32)
    if op_type == "MatMulNBits":
        packed = rng.integers(0, 256, (width, depth // block, block // 2), np.uint8)
        zero_points = rng.integers(0, 256, (width, depth // block // 2), np.uint8)
        inputs = [rng.normal(size=(1, depth)).astype(np.float32), packed, scales, zero_points]
        attributes = {"K": depth, "N": width, "domain": "com.microsoft"}
    else:
        zero_points = rng.integers(-9, 9, scales.T.shape, np.int8)
        inputs = [rng.integers(-99, 99, (depth, width), np.int8), scales.T, zero_points]
        attributes = {"axis": 0}
    inputs = inputs if has_zero_points else inputs[:-1]
    stored = range(op_type == "MatMulNBits", len(inputs))
    model, arrays = one_node_model(
        op_type, inputs, opset=21, stored=stored, block_size=block, **attributes
    )
    compiled = eyas.compile(model)
    assert_close(compiled(**arrays), run_onnxruntime(model, arrays)[0])
    stored_bytes = sum(extent.size_bytes for extent in compiled.program.variants[0].constants)
    assert stored_bytes < 1.2 * depth * width
