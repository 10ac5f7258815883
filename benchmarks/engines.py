"""The ways in which each engine is set up, and running one in a process of its own."""

import importlib.metadata
import json
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
import onnx

from benchmarks.models import Inputs
from eyas.format.dtypes import Array

DISTRIBUTIONS: Final = {
    "eyas": "eyas",
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
    "iree": "iree-base-runtime",
}
IREE_FLAGS: Final = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-llvmcpu-stack-allocation-limit=1048576",
)
_IREE_LEAST_OPSET: Final = 17
_TIMEOUT_SECONDS: Final = 600


class EngineError(Exception):
    """An engine refused a model, died on it, or took too long."""


@dataclass(frozen=True)
class Setup:
    """One way to use an engine. In each measure, an engine is credited with its best."""

    engine: str
    name: str = "default"
    # Start from what an earlier process saved: ONNX Runtime's optimised model, OpenVINO's cache.
    # Steady calls are then as in the default, so only the start-up and the memory are measured.
    cached: bool = False
    flags: tuple[str, ...] = ()


SETUPS: Final = (
    Setup("eyas"),
    Setup("onnxruntime"),
    Setup("onnxruntime", "saved", cached=True),
    Setup("openvino"),
    Setup("openvino", "saved", cached=True),
    Setup("iree"),
    Setup(
        "iree",
        "data-tiling",
        flags=("--iree-opt-data-tiling", "--iree-global-opt-use-im2col-for-convs"),
    ),
)


def installed_version(engine: str) -> str | None:
    try:
        return importlib.metadata.version(DISTRIBUTIONS[engine])
    except importlib.metadata.PackageNotFoundError:
        return None


@dataclass(frozen=True)
class Run:
    """What one new process measured."""

    outputs: list[Array]
    start_seconds: float
    peak_bytes: int | None
    latencies: list[float]


class Prepared:
    """A model made ready for one setup, in a folder of its own. IREE needs the inputs' sizes."""

    def __init__(self, setup: Setup, model: Path, example: Inputs, folder: Path) -> None:
        self.setup = setup
        self._folder = folder / f"{model.stem}-{setup.engine}-{setup.name}"
        self._folder.mkdir()
        self.path = model
        commands: list[list[str | Path]] = []
        if setup.engine == "eyas":
            self.path = self._folder / "model.eyas"
            commands = [[script("eyas"), "compile", model, "-o", self.path, "--no-cache"]]
        elif setup.engine == "iree":
            self.path = self._folder / "model.vmfb"
            commands = self._iree_commands(model, example)
        start = time.perf_counter()
        for command in commands:
            execute(command)
        self.compile_seconds = time.perf_counter() - start if commands else None

    def _iree_commands(self, model: Path, example: Inputs) -> list[list[str | Path]]:
        proto = onnx.load(model, load_external_data=False)
        for argument in proto.graph.input:
            declared = argument.type.tensor_type.shape.dim
            for dim, size in zip(declared, example[argument.name].shape, strict=True):
                dim.dim_value = size
        static, text = self._folder / "static.onnx", self._folder / "model.mlir"
        static.write_bytes(proto.SerializeToString())
        importing: list[str | Path] = [script("iree-import-onnx"), static, "-o", text]
        importing += ["--data-dir", model.parent]
        if any(o.version < _IREE_LEAST_OPSET for o in proto.opset_import if not o.domain):
            importing.append(f"--opset-version={_IREE_LEAST_OPSET}")
        flags = [*IREE_FLAGS, *self.setup.flags]
        return [importing, [script("iree-compile"), text, "-o", self.path, *flags]]

    def run(self, inputs: Inputs, threads: int, seconds: float = 0) -> Run:
        """Start a process that makes one call, and then times calls for `seconds`."""
        paths = {name: str(self._folder / f"input{i}.npy") for i, name in enumerate(inputs)}
        for name, array in inputs.items():
            np.save(paths[name], array)
        outputs = self._folder / "outputs.npz"
        job = {
            "engine": self.setup.engine,
            "path": str(self.path),
            "cache": str(self._folder / "saved.onnx") if self.setup.cached else None,
            "inputs": paths,
            "outputs": str(outputs),
            "threads": threads,
            "seconds": 0 if self.setup.cached else seconds,
        }
        start = time.monotonic()  # All processes share this clock.
        printed = execute([sys.executable, Path(__file__).with_name("worker.py"), json.dumps(job)])
        report = json.loads(printed.splitlines()[-1])
        with np.load(outputs) as archive:
            arrays = list(archive.values())
        start_seconds = report["first_result_at"] - start
        return Run(arrays, start_seconds, report["peak_bytes"], report["latencies"])


def script(name: str) -> Path:
    return Path(sysconfig.get_path("scripts"), name)


def execute(command: Sequence[str | Path]) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise EngineError(f"not done after {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise EngineError(str(error)) from error
    if done.returncode < 0:
        raise EngineError(f"the process died: {signal.strsignal(-done.returncode)}")
    if done.returncode:
        lines = [line.strip()[:200] for line in done.stderr.splitlines() if line.strip()]
        cause = lines[-1:] if "Traceback (most recent call last):" in lines else lines[:4]
        raise EngineError(" ".join(cause) or f"exit status {done.returncode}")
    return done.stdout
