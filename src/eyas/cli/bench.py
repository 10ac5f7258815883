"""`eyas bench`."""

import json
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Final

import click
import numpy as np

from eyas.cli import options
from eyas.cli.inputs import complete_inputs
from eyas.cli.loading import choose_function, load_or_compile
from eyas.cli.messages import printable
from eyas.cli.values import Given, format_type

_MIN_CALLS: Final = 3


@click.command("bench")
@options.call_options
@options.random_input_options
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1024),
    default=1,
    show_default=True,
    help="How many threads call at once.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 86400),
    default=2.0,
    show_default=True,
    help="How long to measure.",
)
@click.option("--iterations", type=click.IntRange(1), help="Calls by each caller, not --seconds.")
@click.option(
    "--warmup",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    help="Calls by each caller that are not timed.",
)
@options.json_option
def command(
    source: str,
    function_name: str | None,
    inputs: list[Given],
    device: str,
    threads: int | None,
    cache: bool,
    shapes: options.Shapes,
    seed: int,
    concurrency: int,
    seconds: float,
    iterations: int | None,
    warmup: int,
    as_json: bool,
) -> None:
    """Measure the latency of a model or a module. Inputs that are not given are random."""
    module = load_or_compile(source, device, threads, cache)
    function = choose_function(module, function_name)
    arguments = complete_inputs(function, inputs, shapes, seed)
    values = [arguments.get(spec.name, spec.default) for spec in function.inputs]
    report = {
        "function": function.name,
        "inputs": {name: format_type(array) for name, array in arguments.items()},
        "device": device,
        "threads": module.options.threads,
        "concurrency": concurrency,
        **measure(lambda: function.call(values, {}), concurrency, warmup, iterations, seconds),
    }
    click.echo(json.dumps(report, indent=2) if as_json else _summary(report))


def measure(
    call: Callable[[], object], callers: int, warmup: int, iterations: int | None, seconds: float
) -> dict[str, Any]:
    stop, clock = threading.Event(), time.perf_counter

    def warm_up(_: int) -> None:
        for _ in range(warmup):
            call()

    def time_calls(deadline: float) -> list[float]:
        latencies: list[float] = []
        while not stop.is_set():
            before = clock()
            call()
            latencies.append((after := clock()) - before)
            if len(latencies) == iterations or (after > deadline and len(latencies) >= _MIN_CALLS):
                break
        return latencies

    with ThreadPoolExecutor(callers) as pool:
        try:
            list(pool.map(warm_up, range(callers)))
            start = clock()
            deadlines = [math.inf if iterations else start + seconds] * callers
            timings = list(pool.map(time_calls, deadlines))
            elapsed = clock() - start
        finally:
            stop.set()
    milliseconds = np.concatenate(timings) * 1e3
    return {
        "calls": len(milliseconds),
        "median_ms": float(np.median(milliseconds)),
        "p99_ms": float(np.percentile(milliseconds, 99)),
        "mean_ms": float(milliseconds.mean()),
        "min_ms": float(milliseconds.min()),
        "max_ms": float(milliseconds.max()),
        "calls_per_s": len(milliseconds) / elapsed,
    }


def _summary(report: dict[str, Any]) -> str:
    inputs = ", ".join(f"{name}={type}" for name, type in report["inputs"].items())
    return "\n".join(
        [
            printable(f"{report['function']}({inputs})"),
            "device {device}, threads {threads}, callers {concurrency}".format(**report),
            *(f"{key:<7}{report[f'{key}_ms']:12.4f} ms" for key in ("median", "p99", "min", "max")),
            "{calls:,} calls, {calls_per_s:,.1f} a second".format(**report),
        ]
    )
