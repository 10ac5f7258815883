"""Reading models and their weights from disk."""

import mmap

import numpy as np
import onnx
import pytest
import xxhash
from support.onnx_models import import_main, one_node_model, run_interpreted
from support.processes import run_python

from eyas.compiler.frontends.onnx import import_onnx
from eyas.compiler.graph import ops
from eyas.errors import EyasError, FileAccessError, InvalidModelError, MissingFileError

X = np.ones((2, 40), np.float32)
WEIGHTS = np.arange(40 * 50, dtype=np.float32).reshape(40, 50)


def product_model():
    return one_node_model("MatMul", [X, WEIGHTS], stored=[1])[0]


def save_with_external_data(path, **entries):
    """Writes the weights after 64 other bytes. `entries` replace what the model says of them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (path.parent / "weights.bin").write_bytes(bytes(64) + WEIGHTS.tobytes())
    model = product_model()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": "weights.bin", "offset": 64} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
    return path


def assert_computes_the_product(source):
    np.testing.assert_array_equal(run_interpreted(source, None, {"x0": X})[0], X @ WEIGHTS)


@pytest.mark.parametrize("external", [False, True])
def test_weights_are_a_read_only_view_of_their_file(tmp_path, external):
    path = tmp_path / "my model é.onnx"
    save_with_external_data(path) if external else onnx.save(product_model(), path)
    (constant,) = import_main(path).body.ops(ops.Constant)
    owner = constant.value.array
    assert not owner.flags.writeable
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)
    assert_computes_the_product(path)


def test_a_plain_model_compiles_without_ml_dtypes_and_onnx_still_works():
    run_python("""
        import sys, eyas
        from eyas.compiler.frontends import onnx as _
        import onnx
        model = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["": 19]> g (float[2] x) => (float[2] y) '
            '<float[2] w = {1, 2}> { y = Add(x, w) }'
        )
        assert eyas.compile(model, cache=False)([1.0, 1.0]).tolist() == [2, 3]
        assert "ml_dtypes" not in sys.modules
        narrow = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
        import ml_dtypes
        assert narrow == ml_dtypes.bfloat16 and ml_dtypes.__file__
    """)


def test_the_text_syntax_is_read(tmp_path):
    path = tmp_path / "model.onnxtxt"
    model = onnx.shape_inference.infer_shapes(product_model())
    path.write_text(onnx.printer.to_text(model), "utf-8-sig")
    assert_computes_the_product(path)


def test_a_download_cache_of_links_works(tmp_path):
    blob = save_with_external_data(tmp_path / "blobs" / "0a1b", location="model.onnx_data")
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "model.onnx_data").symlink_to(blob.parent / "weights.bin")
    assert_computes_the_product(snapshot / "model.onnx")


@pytest.mark.parametrize("route", ["relative", "absolute", "link"])
def test_data_outside_the_folder_is_refused(tmp_path, route):
    outside = save_with_external_data(tmp_path / "other.onnx").parent / "weights.bin"
    location = {"relative": "../weights.bin", "absolute": outside, "link": "link.bin"}[route]
    path = save_with_external_data(tmp_path / "inner" / "model.onnx", location=location)
    (path.parent / "link.bin").symlink_to(outside)
    with pytest.raises(InvalidModelError, match="outside the model's folder"):
        import_onnx(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 65}, "bytes 65 to 8065 of 'weights.bin', which has 8064 bytes"),
        ({"offset": -4}, "bytes -4 to"),
        ({"offset": "soon"}, "cannot read tensor 'x1'"),
        ({"length": 8}, "it has 8 bytes, and its shape and type need 8000"),
        ({"location": "gone.bin"}, "gone.bin: No such file"),
        ({"location": ""}, "names no file"),
    ],
)
def test_bad_external_data_is_explained(tmp_path, entries, message):
    with pytest.raises(EyasError, match=message):
        import_onnx(save_with_external_data(tmp_path / "model.onnx", **entries))


def test_a_proto_cannot_find_external_data(tmp_path):
    model = onnx.load(save_with_external_data(tmp_path / "model.onnx"), load_external_data=False)
    with pytest.raises(InvalidModelError, match="pass the model's path"):
        import_onnx(model)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.onnx", b"", "is empty"),
        ("a.onnx", b"<!DOCTYPE html><title>Not found</title>", "is not an ONNX model"),
        ("a.onnx", b"\x08\x0a", "has no graph"),
        ("a.onnx", product_model().SerializeToString()[:4000], "truncated"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.onnxtxt", b"g (float[2] x) => (float[2] y) { y = ", "not valid ONNX text.*line: 1"),
        ("a.onnxtxt", b"\xff\xfe", "not valid ONNX text"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_a_model_is_explained(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(InvalidModelError, match=message):
        import_onnx(tmp_path / name)


def test_a_missing_file_and_a_folder_are_explained(tmp_path):
    with pytest.raises(MissingFileError, match=r"absent\.onnx"):
        import_onnx(tmp_path / "absent.onnx")
    with pytest.raises(FileAccessError, match="not a regular file"):
        import_onnx(tmp_path)


def test_the_module_says_where_it_came_from_without_the_folder(tmp_path):
    model = product_model()
    model.producer_name, model.model_version = "by hand", 3
    model.metadata_props.add(key="version", value="mine")
    onnx.save(model, tmp_path / "net.onnx")
    module = import_onnx(tmp_path / "net.onnx")
    assert module.source_hash == xxhash.xxh3_128_hexdigest((tmp_path / "net.onnx").read_bytes())
    assert module.metadata == {
        "producer_name": "by hand",
        "graph_name": "one_node",
        "version": "3",
        "property.version": "mine",
    }
    (contraction,) = module.functions[0].body.ops(ops.Contract)
    assert str(contraction.location) == "net.onnx, node 'it' (MatMul)"
