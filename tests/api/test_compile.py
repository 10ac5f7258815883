"""`eyas.compile`."""

import numpy as np
import onnx
import pytest
from support.commands import python_process
from support.onnx_models import one_node_model, parse_model
from support.programs import assert_close
from support.samples import MULTIPLY, lookup_model, transformer_model

import eyas


def test_a_dictionary_of_sources_gives_functions_that_share_weights():
    weights = np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32)
    source, _ = one_node_model("MatMul", [weights.T, weights], stored=[1], dynamic=True)
    model = eyas.compile({"any": source, "one": source}, shapes={"one.x0": (1, 64)})
    assert model["one"].inputs[0].shape == (1, 64)
    for name, rows in ("any", 7), ("one", 1):
        x = np.ones((rows, 64), np.float32)
        assert_close(model[name](x), x @ weights)
    assert len({*model.program.variants[0].constants}) == 1
    with pytest.raises(eyas.ArgumentError, match=r"write 'x0' as in 'any\.x0'"):
        eyas.compile({"any": source}, shapes={"x0": (1, 64)})


def test_shapes_constants_and_outputs_reach_the_front_end():
    model, table = lookup_model()
    assert eyas.compile(model, shapes={"ids": [3]}).inputs[0].shape == (3,)
    bound = eyas.compile(model, constants={"ids": [1, 2]}, outputs=["total"])
    assert bound() == table[1:3].sum()


def test_a_module_for_another_machine_compiles_and_fails_only_when_called():
    here = eyas.compile(lookup_model()[0]).program.variants[0].architecture
    other = "llvm-cpu:aarch64" if here == "x86_64" else "llvm-cpu:x86-64-v3"
    module = eyas.compile(lookup_model()[0], targets=[other])
    with pytest.raises(eyas.ExecutionError, match="cannot run the module"):
        module(np.array([0]))


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("absent.onnx", {}, FileNotFoundError, "cannot read absent.onnx"),
        ("absent.xyz", {}, FileNotFoundError, "cannot read absent.xyz"),
        (__file__, {}, ValueError, "must end in one of .onnx"),
        (42, {}, ValueError, "not int"),
        (MULTIPLY, {}, ValueError, "parse_asm takes IR as text"),
        (None, {"targets": ["llvm-gpu"]}, ValueError, "did you mean 'llvm-cpu'"),
        (None, {"shapes": [1, 2]}, ValueError, "takes a dictionary"),
        (None, {"weights": "int3"}, ValueError, "int3"),
    ],
)
def test_mistakes_get_a_message(source, options, error, message):
    with pytest.raises(error, match=message) as raised:
        eyas.compile(lookup_model()[0] if source is None else source, **options)
    assert isinstance(raised.value, eyas.EyasError)


def test_an_import_error_keeps_its_class_and_names_the_node():
    model = parse_model("g (float[2] x) => (float[2] y) { [odd] y = local.Unheard(x) }")
    with pytest.raises(eyas.UnsupportedModelError, match=r"(?s)Unheard.*odd"):
        eyas.compile(model)


@pytest.mark.parametrize("name", ["model.onnx", "model.mlir"])
def test_bytes_do_not_depend_on_process_hash_seed_or_folder(tmp_path, name):
    (tmp_path / "inner").mkdir()
    onnx.save(transformer_model()[0], tmp_path / "inner/model.onnx")
    (tmp_path / "inner/model.mlir").write_text(MULTIPLY)
    here = eyas.compile(tmp_path / "inner" / name, cache=False).file.data[:]
    for seed, folder, path in ("1", tmp_path, f"inner/{name}"), ("2", tmp_path / "inner", name):
        command = "-m", "eyas", "compile", path, "-o", "out.eyas", "--no-cache"
        finished = python_process(*command, cwd=folder, PYTHONHASHSEED=seed)
        assert finished.returncode == 0, finished.stderr
        assert (folder / "out.eyas").read_bytes() == here
