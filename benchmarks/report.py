"""Comparisons as Markdown tables and as JSON."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, Final

from benchmarks.models import SETS
from benchmarks.speed import Comparison
from eyas.tools.profile import MachineLimits

_FASTEST: Final = ("onnxruntime", "openvino")
# The measure that each ratio compares, and with the best of which peers.
_RATIOS: Final = {
    "speed": ("latency_seconds", _FASTEST),
    "speed_vs_onnxruntime": ("latency_seconds", ("onnxruntime",)),
    "speed_vs_iree": ("latency_seconds", ("iree",)),
    "start": ("start_seconds", _FASTEST),
    "memory": ("peak_bytes", _FASTEST),
    "compile_vs_iree": ("compile_seconds", ("iree",)),
}


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. All columns but the first are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for first, *others in rows[0], rule, *rows[1:]:
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:], strict=False)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _ratios(comparison: Comparison) -> dict[str, float | None]:
    return {name: comparison.ratio(*spec) for name, spec in _RATIOS.items()}


def _share_of_peak(comparison: Comparison, limits: MachineLimits) -> float | None:
    if comparison.flops is None or comparison.is_wrong("eyas"):
        return None
    rate = comparison.flops / comparison.engines["eyas"].latency_seconds / 1e9
    return rate / limits.gflops_per_second


def _geometric_means(comparisons: Sequence[Comparison]) -> dict[str, dict[str, Any]]:
    """For each set and ratio, the mean over the models that have that ratio, and their number."""
    means: dict[str, dict[str, Any]] = {}
    for set_name, models in SETS.items():
        members = [_ratios(c) for c in comparisons if any(c.model == m.name for m in models)]
        for name in _RATIOS:
            if values := [value for ratios in members if (value := ratios[name])]:
                mean = {"mean": statistics.geometric_mean(values), "models": len(values)}
                means.setdefault(set_name, {})[name] = mean | {"of": len(models)}
    return means


def _number(value: float | None, spec: str, scale: float = 1) -> str:
    return "-" if value is None else format(value * scale, spec)


def _measure_rows(comparison: Comparison) -> Iterable[list[str]]:
    for engine, measures in comparison.engines.items():
        setup = "" if measures.setup == "default" else f" ({measures.setup})"
        wrong = "WRONG " if comparison.is_wrong(engine) else ""
        yield [
            comparison.model,
            engine + setup,
            _number(measures.latency_seconds, "#.4g", 1e3),
            _number(measures.start_seconds, ".0f", 1e3),
            _number(measures.peak_bytes, ".0f", 1e-6),
            _number(measures.compile_seconds, ".1f"),
            wrong + _number(measures.error, ".1e"),
        ]


def as_text(comparisons: Sequence[Comparison], limits: MachineLimits, about: dict[str, str]) -> str:
    measures = [["model", "engine", "call ms", "start ms", "peak MB", "compile s", "error"]]
    ratios = [["model", "goal", *(name.replace("_", " ") for name in _RATIOS), "of FMA peak"]]
    failures = []
    for comparison in comparisons:
        measures += _measure_rows(comparison)
        cells = [_number(value, ".2f") for value in _ratios(comparison).values()]
        if "eyas" in comparison.failures:
            cells[0] = "FAILED"
        elif "eyas" in comparison.engines and comparison.is_wrong("eyas"):
            cells[0] = "WRONG"
        share = _number(_share_of_peak(comparison, limits), ".0%")
        ratios.append([comparison.model, f"{comparison.goal:.2f}", *cells, share])
        for label, cause in comparison.failures.items():
            failures.append(f"- {comparison.model} failed in {label}: {cause}")
    for set_name, means in _geometric_means(comparisons).items():
        spelling = "{mean:.2f} ({models}/{of})"
        cells = [spelling.format(**means[name]) if name in means else "-" for name in _RATIOS]
        ratios.append([f"geometric mean, {set_name}", "", *cells, ""])
    parts = [
        ", ".join(f"{key} {value}" for key, value in about.items()) + ".",
        f"{limits.threads} threads: FMA peak {limits.gflops_per_second:.0f} GFLOP/s, "
        f"memory {limits.gigabytes_per_second:.0f} GB/s.",
        markdown_table(measures),
        "Above 1, Eyas is ahead: of the better of ONNX Runtime and OpenVINO, unless one is named.",
        markdown_table(ratios),
        "\n".join(failures),
    ]
    return "\n\n".join(filter(None, parts))


def as_json(
    comparisons: Sequence[Comparison], limits: MachineLimits, about: dict[str, str]
) -> dict[str, Any]:
    models = []
    for comparison in comparisons:
        entry = dataclasses.asdict(comparison)
        for engine, measures in entry["engines"].items():
            measures["wrong"] = comparison.is_wrong(engine)
            if measures["error"] == math.inf:  # JSON cannot spell it.
                measures["error"] = None
        share = _share_of_peak(comparison, limits)
        models.append(entry | {"ratios": _ratios(comparison), "share_of_fma_peak": share})
    return {
        "about": about,
        "limits": dataclasses.asdict(limits),
        "models": models,
        "geometric_means": _geometric_means(comparisons),
    }
