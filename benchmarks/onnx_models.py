"""Quantised, recurrent and dynamic ONNX models: Eyas's answers and speed beside ONNX Runtime's."""

import pkgutil
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import click
import numpy as np
import onnx
import platformdirs

from benchmarks.engines import EngineError, Prepared, Setup
from benchmarks.models import (
    QUANTIZED_SLACK,
    TOLERANCE,
    Inputs,
    Model,
    relative_error,
    sentences,
)
from benchmarks.report import markdown_table
from benchmarks.speed import Settings, compare
from eyas.format.cpu_count import default_thread_count

# The least speed, as a multiple of ONNX Runtime's.
GOAL: Final = 0.8
_ENGINES: Final = ("eyas", "onnxruntime")
# "A young hawk is learning to fly. ", in the voice's phonemes.
_SPOKEN: Final = (
    *(50, 3, 22, 120, 102, 44, 3, 20, 120, 54, 122, 23, 3, 74, 38, 3, 24),
    *(120, 62, 122, 26, 74, 44, 3, 32, 59, 3, 19, 24, 120, 14, 74, 10, 3),
)


@dataclass(frozen=True)
class SizedModel:
    name: str
    make_inputs: Callable[..., Inputs]  # Takes a generator and one of `sizes`.
    sizes: Sequence[tuple[int, ...]]  # The first is timed.
    write: Callable[[SizedModel, Path], None]
    approximates: SizedModel | None = None

    def inputs(self, size: Sequence[int]) -> Inputs:
        return self.make_inputs(np.random.default_rng(0), *size)

    def fetch(self, folder: Path) -> Path:
        return self.timed().fetch(folder)

    def timed(self) -> Model:
        inputs = self.inputs(self.sizes[0])
        return Model(self.name, lambda _: inputs, lambda _, path: self.write(self, path), GOAL)


def _phonemes(rng: np.random.Generator, length: int) -> Inputs:
    """With the two noise scales at zero, the voice does not depend on the random numbers.

    It needs real speech: on random phonemes, ONNX Runtime's own optimisation levels are 6e-4 apart.
    """
    ids = np.zeros((1, length), np.int64)  # A blank follows each phoneme.
    ids[0, ::2] = [1, *np.resize(_SPOKEN, (length - 3) // 2), 2]
    return {"input": ids, "input_lengths": np.array([length]), "scales": np.float32([0, 1, 0])}


def _decoder_step(rng: np.random.Generator, batch: int, tokens: int, past: int) -> Inputs:
    inputs: Inputs = {"ids": rng.integers(10, 50000, (batch, tokens))}
    for layer in range(4):
        for source, length in ("decoder", past), ("encoder", 1500):
            for part in "key", "value":
                array = rng.standard_normal((batch, 6, length, 64), np.float32)
                inputs[f"past.{layer}.{source}.{part}"] = array / 2
    return inputs


def _pixels(rng: np.random.Generator, height: int, width: int) -> Inputs:
    return {"pixels": rng.standard_normal((1, 3, height, width), np.float32)}


def _images(rng: np.random.Generator, *size: int) -> Inputs:
    return {"x": rng.standard_normal((size[0], 3, *size[1:]), np.float32)}


def _steps(rng: np.random.Generator, batch: int, steps: int) -> Inputs:
    return {"x": rng.standard_normal((batch, steps, 128), np.float32)}


def _downloaded(repository: str, file: str) -> Callable[[SizedModel, Path], None]:
    def download(model: SizedModel, path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)

    return download


def _exported(function: str, size: Sequence[int]) -> Callable[[SizedModel, Path], None]:
    """By name, so that a full folder needs no PyTorch. A dynamic size must not be 1 in `size`."""
    name = f"benchmarks.dynamic_exports:{function}"
    return lambda model, path: pkgutil.resolve_name(name)(model.inputs(size), path)


def _write_qdq(model: SizedModel, path: Path) -> None:
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            rng = np.random.default_rng(1)
            self._inputs = (model.make_inputs(rng, *model.sizes[0]) for _ in range(4))

        def get_next(self) -> Inputs | None:
            return next(self._inputs, None)

    assert model.approximates
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            onnx.load(model.approximates.fetch(Path(folder))),
            path,
            Calibration(),
            quant_format=quantization.QuantFormat.QDQ,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # With 8-bit weights, ONNX Runtime's sums saturate on CPUs without VNNI.
            reduce_range=True,
        )


_SENTENCES: Final = ((1, 128), (1, 7), (3, 37), (2, 300))
_IMAGES: Final = ((1, 224, 224), (2, 160, 203), (1, 97, 64))
_MINILM: Final = "Xenova/all-MiniLM-L6-v2"
_VOICE: Final = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

SIZED_MODELS: Final = {
    model.name: model
    for model in (
        SizedModel(
            "minilm_quantized",
            sentences,
            _SENTENCES,
            _downloaded(_MINILM, "onnx/model_quantized.onnx"),
            SizedModel("minilm", sentences, _SENTENCES, _downloaded(_MINILM, "onnx/model.onnx")),
        ),
        SizedModel(
            "piper", _phonemes, [(69,), (15,), (205,)], _downloaded("rhasspy/piper-voices", _VOICE)
        ),
        SizedModel(
            "detr_dynamic",
            _pixels,
            [(480, 640), (333, 427), (130, 97)],
            _exported("export_detr", (224, 320)),
        ),
        SizedModel(
            "whisper_decoder",
            _decoder_step,
            [(1, 1, 40), (1, 4, 0), (1, 1, 1), (3, 2, 129)],
            _exported("export_whisper_decoder", (2, 3, 5)),
        ),
        SizedModel("lstm", _steps, [(1, 100), (1, 1), (7, 33)], _exported("export_lstm", (1, 9))),
        SizedModel(
            "resnet50_qdq",
            _images,
            _IMAGES,
            _write_qdq,
            SizedModel(
                "resnet50_dynamic", _images, _IMAGES, _exported("export_resnet", (2, 224, 256))
            ),
        ),
    )
}


def errors(model: SizedModel, folder: Path, threads: int) -> Iterator[tuple[str, float, float]]:
    """For each size, Eyas's relative L2 error and the most that it may be."""
    with tempfile.TemporaryDirectory() as scratch:

        def prepare(engine: str, which: SizedModel) -> Prepared:
            return Prepared(Setup(engine), which.fetch(folder), {}, Path(scratch))

        engines = [prepare(engine, model) for engine in _ENGINES]
        exact = prepare("onnxruntime", model.approximates) if model.approximates else None
        for size in model.sizes:
            inputs, limit = model.inputs(size), TOLERANCE
            own, expected = (engine.run(inputs, threads).outputs for engine in engines)
            if exact:
                rounded, expected = expected, exact.run(inputs, threads).outputs
                limit = QUANTIZED_SLACK * relative_error(rounded, expected)
            yield "x".join(map(str, size)), relative_error(own, expected), limit


def _say(message: str) -> None:
    click.echo(message, err=True)


def _verdict(holds: bool) -> str:
    return "ok" if holds else "FAILED"


def _agreement_rows(model: SizedModel, settings: Settings) -> Iterator[list[str]]:
    _say(f"{model.name}: checking answers")
    try:
        for size, error, limit in errors(model, settings.folder, settings.threads):
            yield [model.name, size, f"{error:.2e}", f"{limit:.2e}", _verdict(error <= limit)]
    except EngineError as error:
        _say(f"{model.name}: {error}")
        yield [model.name, "-", "-", "-", _verdict(False)]


def _speed_row(model: SizedModel, settings: Settings) -> list[str]:
    comparison = compare(model.timed(), settings, _say)
    size = "x".join(map(str, model.sizes[0]))
    for engine, failure in comparison.failures.items():
        _say(f"{model.name}: {engine}: {failure}")
    if any(engine not in comparison.engines for engine in _ENGINES):
        return [model.name, size, "-", "-", "-", _verdict(False)]
    own, peer = (comparison.engines[engine].latency_seconds for engine in _ENGINES)
    figures = [f"{figure:.2f}" for figure in (own * 1e3, peer * 1e3, peer / own)]
    return [model.name, size, *figures, _verdict(peer / own >= GOAL)]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SIZED_MODELS)))
@click.option(
    "--models",
    "folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=platformdirs.user_cache_path("eyas-benchmarks"),
    show_default=True,
    help="The folder of NAME.onnx files. Those missing are downloaded or exported.",
)
@click.option("--threads", type=click.IntRange(1), default=default_thread_count)
@click.option("--rounds", type=click.IntRange(0), default=3, help="With 0, nothing is timed.")
@click.option("--seconds", type=click.FloatRange(0.01), default=1.5, help="Timed in each process.")
def main(names: Sequence[str], folder: Path, threads: int, rounds: int, seconds: float) -> None:
    """Check each model at several sizes and time it at one. Fails if it is wrong or too slow."""
    models = [SIZED_MODELS[name] for name in names or SIZED_MODELS]
    for model in [*filter(None, (model.approximates for model in models)), *models]:
        try:
            model.fetch(folder)
        except ImportError as error:
            remedy = "install the `bench` extra"
            raise click.ClickException(f"cannot make {model.name}: {error}; {remedy}") from error
        except OSError as error:
            raise click.ClickException(f"cannot fetch {model.name}: {error}") from error
    settings = Settings(folder, _ENGINES, threads, rounds, seconds)
    rows = [row for model in models for row in _agreement_rows(model, settings)]
    click.echo(markdown_table([["model", "size", "error", "limit", "verdict"], *rows]))
    if rounds:
        timed = [_speed_row(model, settings) for model in models]
        heading = ["model", "size", "Eyas, ms", "ONNX Runtime, ms", "speed", "verdict"]
        click.echo(f"\n{markdown_table([heading, *timed])}")
        rows += timed
    if any(row[-1] != _verdict(True) for row in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.onnx_models")
