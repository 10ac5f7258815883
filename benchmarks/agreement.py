"""Checks Eyas's answers against ONNX Runtime's, with each model compiled once."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np

from benchmarks.engines import EngineError, Prepared, Setup
from benchmarks.models import TOLERANCE, Inputs, Model, relative_error, sentences

# Batches and lengths. One module serves them all.
_SENTENCE_SIZES: Final = ((1, 1), (1, 7), (1, 128), (3, 37), (8, 512))


@dataclass(frozen=True)
class Agreement:
    model: str
    size: str
    error: float | None = None
    failure: str = ""

    @property
    def holds(self) -> bool:
        return self.error is not None and self.error <= TOLERANCE


def _calls(model: Model) -> list[Inputs]:
    usual = model.inputs()
    if "attention_mask" not in usual:
        return [usual]
    rng = np.random.default_rng(0)
    return [sentences(rng, *size) for size in _SENTENCE_SIZES]


def check_agreement(model: Model, folder: Path, threads: int) -> Iterator[Agreement]:
    path, calls = model.fetch(folder), _calls(model)
    with tempfile.TemporaryDirectory() as scratch:
        oracle = Prepared(Setup("onnxruntime"), path, calls[0], Path(scratch))
        try:
            own = Prepared(Setup("eyas"), path, calls[0], Path(scratch))
        except EngineError as error:
            yield Agreement(model.name, "any", failure=f"eyas: {error}")
            return
        for inputs in calls:
            size = "x".join(map(str, next(iter(inputs.values())).shape))
            outputs = []
            for prepared in own, oracle:
                try:
                    outputs.append(prepared.run(inputs, threads).outputs)
                except EngineError as error:
                    yield Agreement(model.name, size, failure=f"{prepared.setup.engine}: {error}")
                    break
            else:
                yield Agreement(model.name, size, relative_error(*outputs))
