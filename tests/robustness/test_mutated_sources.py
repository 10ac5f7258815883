"""A seeded slice of what tools/fuzz/importers.py does: an edited source imports or is refused."""

import random
from pathlib import Path

import onnx.parser
import pytest
from support.mutated_onnx import import_mutated_model, mutated_model
from support.mutated_text import import_mutated_text, mutated_text
from support.onnx_models import parse_model
from support.samples import lookup_model, transformer_model

import eyas
from eyas.compiler import CompileOptions, CompilerContext
from eyas.compiler.options import MLIR_TEXT

HERE = Path(__file__).parent
TEXTS = (HERE / "seeds.mlir").read_text().split("// -----\n")

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assert_only_clean_errors(count, mutate, import_source):
    imported = 0
    for seed in range(count):
        source = mutate(random.Random(seed))
        try:
            import_source(source)
            imported += 1
        except (eyas.InvalidModelError, eyas.UnsupportedModelError, eyas.FileAccessError) as error:
            assert "mutated." in str(error), f"seed {seed}: the error does not name the file"
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert count / 20 < imported < count, "the edits should give both good and bad sources"


def assert_texts_give_only_clean_errors(count, texts):
    def mutate(draw):
        return mutated_text(draw.choice(texts), draw, draw.choice(texts))

    assert_only_clean_errors(count, mutate, import_mutated_text)


def test_stablehlo_and_linalg():
    assert_texts_give_only_clean_errors(2500, TEXTS)


def test_ir_text_of_each_phase():
    module = CompilerContext().import_model(lookup_model(2, 2)[0])
    texts = [module.to_asm(debug_info=True)]
    for phase in "flow", "hal", "vm":
        options = CompileOptions(compile_to=phase, output_format=MLIR_TEXT)
        texts.append(bytes(module.compile(options, ["reference"])).decode())
    assert_texts_give_only_clean_errors(1000, texts)


@pytest.fixture(scope="module")
def models():
    paths = sorted(HERE.parent.glob("cases/models/*/model.onnxtxt"))
    graphs = (HERE / "seeds.onnxtxt").read_text().split("# -----\n")
    return [
        *(onnx.parser.parse_model(path.read_text()) for path in paths),
        *(parse_model(graph, opset=24) for graph in graphs),
        transformer_model(width=2, vocabulary=2)[0],
    ]


def test_the_seeds_themselves_import(models):
    for model in models:
        import_mutated_model(model)
    for text in TEXTS:
        import_mutated_text(text)


def test_onnx_files(models, tmp_path):
    def mutate(draw):
        data = bytearray(mutated_model(draw.choice(models), draw).SerializeToString())
        if data and draw.random() < 0.1:
            data[draw.randrange(len(data))] = draw.randrange(256)
        (path := tmp_path / "mutated.onnx").unlink(missing_ok=True)
        path.write_bytes(data)
        return path

    assert_only_clean_errors(2000, mutate, import_mutated_model)
