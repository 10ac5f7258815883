"""Measures one model in every engine, in turns, so that all meet the same machine."""

import statistics
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import eyas
from benchmarks.engines import SETUPS, EngineError, Prepared, Run, Setup
from benchmarks.models import MODELS, QUANTIZED_SLACK, TOLERANCE, Inputs, Model, relative_error
from eyas.format.dtypes import Array
from eyas.tools.profile import profile


@dataclass(frozen=True)
class Settings:
    folder: Path
    engines: Sequence[str]
    threads: int
    rounds: int
    seconds: float


@dataclass(frozen=True)
class Measures:
    """An engine's best in each measure. `setup` is its fastest, and the error is that one's."""

    setup: str
    latency_seconds: float
    # From a new process to its first result.
    start_seconds: float
    peak_bytes: float | None
    compile_seconds: float | None
    # None without ONNX Runtime to compare with.
    error: float | None


@dataclass(frozen=True)
class Comparison:
    model: str
    goal: float
    tolerance: float
    flops: int | None
    engines: dict[str, Measures]
    # By "engine" or "engine (setup)".
    failures: dict[str, str]

    def is_wrong(self, engine: str) -> bool:
        error = self.engines[engine].error
        return error is not None and error > self.tolerance

    def ratio(self, measure: str, peers: Iterable[str]) -> float | None:
        """The best of these peers' figures over Eyas's: above 1, Eyas is ahead."""
        if "eyas" not in self.engines or self.is_wrong("eyas"):
            return None
        own = getattr(self.engines["eyas"], measure)
        best = _least(getattr(self.engines[p], measure) for p in peers if p in self.engines)
        return best / own if best and own else None


def _least(values: Iterable[float | None]) -> float | None:
    return min((value for value in values if value is not None), default=None)


def compare(model: Model, settings: Settings, progress: Callable[[str], None]) -> Comparison:
    path, inputs = model.fetch(settings.folder), model.inputs()
    failures: dict[str, str] = {}
    runs: dict[Prepared, list[Run]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for setup in (setup for setup in SETUPS if setup.engine in settings.engines):
            progress(f"{model.name}: preparing {_label(setup)}")
            try:
                prepared = Prepared(setup, path, inputs, Path(folder))
                prepared.run(inputs, settings.threads)  # Fills its own cache, and the system's.
                runs[prepared] = []
            except EngineError as error:
                failures[_label(setup)] = str(error)
        for turn in range(settings.rounds):
            progress(f"{model.name}: round {turn + 1} of {settings.rounds}")
            for prepared in list(runs):
                try:
                    runs[prepared].append(prepared.run(inputs, settings.threads, settings.seconds))
                except EngineError as error:
                    failures[_label(prepared.setup)] = str(error)
                    del runs[prepared]

        expected, tolerance = None, TOLERANCE
        by_setup = {prepared.setup: prepared for prepared in runs}
        if oracle := by_setup.get(Setup("onnxruntime")):
            expected = runs[oracle][0].outputs
            if model.approximates:
                exact_path = MODELS[model.approximates].fetch(settings.folder)
                exact = Prepared(oracle.setup, exact_path, inputs, Path(folder))
                rounded, expected = expected, exact.run(inputs, settings.threads).outputs
                tolerance = QUANTIZED_SLACK * relative_error(rounded, expected)
        own = by_setup.get(Setup("eyas"))
        flops = _flops(own.path, inputs) if own else None

    engines = {}
    for engine in settings.engines:
        of_engine = {p: done for p, done in runs.items() if p.setup.engine == engine}
        if any(not prepared.setup.cached for prepared in of_engine):
            engines[engine] = _best(of_engine, expected)
    return Comparison(model.name, model.goal, tolerance, flops, engines, failures)


def _label(setup: Setup) -> str:
    return setup.engine if setup == Setup(setup.engine) else f"{setup.engine} ({setup.name})"


def _flops(module: Path, inputs: Inputs) -> int:
    dispatches = profile(eyas.load(module, threads=1), inputs, runs=1).dispatches
    return sum(dispatch.flops or 0 for dispatch in dispatches)


def _best(runs: dict[Prepared, list[Run]], expected: list[Array] | None) -> Measures:
    latencies = {
        prepared: statistics.median(sample for run in done for sample in run.latencies)
        for prepared, done in runs.items()
        if not prepared.setup.cached
    }
    fastest = min(latencies, key=latencies.__getitem__)
    return Measures(
        setup=fastest.setup.name,
        latency_seconds=latencies[fastest],
        start_seconds=min(
            statistics.median(run.start_seconds for run in done) for done in runs.values()
        ),
        peak_bytes=_least(run.peak_bytes for done in runs.values() for run in done),
        compile_seconds=_least(prepared.compile_seconds for prepared in runs),
        error=relative_error(runs[fastest][0].outputs, expected) if expected else None,
    )
