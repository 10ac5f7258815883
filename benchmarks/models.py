"""The models, their inputs, and the folder that keeps them."""

import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
import onnx
from onnx import helper, numpy_helper

from eyas.format.dtypes import Array

type Inputs = dict[str, Array]

# Of the relative L2 error against ONNX Runtime.
TOLERANCE: Final = 1e-4
# A quantised model may be this many times as far from the f32 one as it is in ONNX Runtime.
QUANTIZED_SLACK: Final = 1.1


@dataclass(frozen=True)
class Model:
    name: str
    make_inputs: Callable[[np.random.Generator], Inputs]
    write: Callable[[Model, Path], None]
    # The speed to reach, as a multiple of the faster of ONNX Runtime and OpenVINO.
    goal: float = 1.0
    # For a quantised model, the f32 one. A last-place difference can move a rounded activation by
    # a whole step, so engines are judged by their distance from that model, not from each other.
    approximates: str | None = None

    def inputs(self) -> Inputs:
        return self.make_inputs(np.random.default_rng(0))

    def fetch(self, folder: Path) -> Path:
        """The model's ONNX file, which is downloaded or exported if `folder` lacks it."""
        path = folder / f"{self.name}.onnx"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as staging:
                self.write(self, Path(staging, path.name))
                # External data first: a model that is there is whole.
                for file in sorted(Path(staging).iterdir(), key=lambda f: f.name == path.name):
                    os.replace(file, folder / file.name)
        return path


def sentences(rng: np.random.Generator, batch: int, length: int) -> Inputs:
    """MiniLM's inputs. Every row but the first ends in padding."""
    lengths = np.array([length, *rng.integers(1, max(length, 2), batch - 1)])
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = rng.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def _floats(*shape: int) -> Callable[[np.random.Generator], Inputs]:
    return lambda rng: {"x": rng.standard_normal(shape, np.float32)}


def _tokens(*shape: int) -> Callable[[np.random.Generator], Inputs]:
    return lambda rng: {"x": rng.integers(10, 50000, shape)}


def _minilm_file(name: str) -> Callable[[Model, Path], None]:
    def download(model: Model, path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}"), path)

    return download


def _export(model: Model, path: Path) -> None:
    from benchmarks import exports  # Only here: a full folder needs no PyTorch.

    exports.export(model.name, model.inputs()["x"], path)


def _write_mlp(model: Model, path: Path) -> None:
    rng, widths = np.random.default_rng(0), (32, 64, 64, 8)
    nodes, weights, value = [], [], "x"
    for i in range(len(widths) - 1):
        if i:
            nodes.append(helper.make_node("Relu", [value], [value := f"hidden{i}"]))
        matrix = rng.standard_normal(widths[i : i + 2], np.float32) / widths[i] ** 0.5
        bias = rng.standard_normal(widths[i + 1], np.float32)
        weights += [
            numpy_helper.from_array(matrix, f"w{i}"),
            numpy_helper.from_array(bias, f"b{i}"),
        ]
        nodes.append(helper.make_node("Gemm", [value, f"w{i}", f"b{i}"], [value := f"layer{i}"]))
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width])
        for name, width in (("x", widths[0]), (value, widths[-1]))
    )
    graph = helper.make_graph(nodes, "mlp", [x], [y], weights)
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


_IMAGE: Final = _floats(1, 3, 224, 224)

SETS: Final = {
    "main": (
        Model("minilm", lambda rng: sentences(rng, 1, 128), _minilm_file("model.onnx"), goal=1.2),
        Model(
            "minilm_quantized",
            lambda rng: sentences(rng, 1, 128),
            _minilm_file("model_quantized.onnx"),
            goal=1.6,
            approximates="minilm",
        ),
        Model("resnet50", _IMAGE, _export, goal=1.4),
        Model("mobilenetv2", _IMAGE, _export, goal=1.3),
        Model("vit", _IMAGE, _export, goal=1.2),
        Model("gpt2", _tokens(1, 64), _export, goal=1.2),
        Model("whisper", _floats(1, 80, 3000), _export, goal=1.15),
        Model("mlp", _floats(1, 32), _write_mlp, goal=2.0),
    ),
    # Models that Eyas was not tuned on, at odd sizes. Once one has been, replace it.
    "wide": (
        Model("convnext_t", _floats(2, 3, 203, 187), _export),
        Model("wav2vec2", _floats(1, 37011), _export),
        Model("swin_t", _floats(1, 3, 252, 236), _export),
        Model("roberta", _tokens(3, 45), _export),
        Model("detr", _floats(1, 3, 333, 427), _export),
        Model("bart_encoder", _tokens(1, 93), _export),
        Model("poolformer", _floats(2, 3, 211, 197), _export),
        Model("cvt13", _floats(1, 3, 235, 219), _export),
    ),
    "tuned": (
        Model("efficientnet_b0", _floats(3, 3, 203, 187), _export),
        Model("unet", _floats(1, 3, 184, 248), _export),
        Model("densenet121", _floats(1, 3, 231, 213), _export),
        Model("hifigan", _floats(57, 80), _export),
        Model("segformer_b0", _floats(1, 3, 296, 344), _export),
        Model("mobilevit_s", _floats(1, 3, 256, 192), _export),
        Model("regnet_y", _floats(1, 3, 217, 235), _export),
    ),
}
MODELS: Final = {model.name: model for models in SETS.values() for model in models}


def relative_error(actual: list[Array], expected: list[Array]) -> float:
    """The largest relative L2 error of any output. A wrong shape or a NaN gives infinity."""
    if [array.shape for array in actual] != [array.shape for array in expected]:
        return np.inf
    errors = [
        np.linalg.norm(found.astype(np.float64) - wanted) / np.linalg.norm(wanted.astype(float))
        for found, wanted in zip(actual, expected, strict=True)
    ]
    return float(np.max(errors)) if np.isfinite(errors).all() else np.inf
