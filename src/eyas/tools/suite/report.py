"""The results of benchmarking a suite, as JSON, and beside those of an earlier run."""

import dataclasses
import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, Literal

from eyas.errors import file_error
from eyas.format.cpu_features import host_architecture
from eyas.tools.suite.definitions import SuiteError
from eyas.version import __version__

REPORT_VERSION: Final = 1

# The median milliseconds of each module, by the ids of its model and its configuration.
type Baseline = dict[tuple[str, str], float]


@dataclass(frozen=True)
class Result:
    model: str
    config: str
    # "unchecked" has no expected outputs, and "skipped" is for another machine.
    status: Literal["passed", "unchecked", "failed", "skipped"]
    message: str = ""
    # As `eyas bench --json` prints it. A module with wrong outputs is not timed.
    timing: dict[str, Any] = field(default_factory=dict)
    baseline_median_ms: float | None = None

    @property
    def ratio(self) -> float | None:
        """Its time over the baseline's: above 1 is slower."""
        if self.baseline_median_ms is None or not self.timing:
            return None
        return float(self.timing["median_ms"] / self.baseline_median_ms)


def compare(results: Sequence[Result], baseline: Baseline) -> list[Result]:
    return [
        dataclasses.replace(result, baseline_median_ms=baseline.get((result.model, result.config)))
        for result in results
    ]


def report_text(results: Sequence[Result]) -> str:
    report = {
        "version": REPORT_VERSION,
        "eyas": __version__,
        "architecture": host_architecture(),
        "results": [dataclasses.asdict(result) | {"ratio": result.ratio} for result in results],
    }
    return json.dumps(report, indent=2) + "\n"


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    try:
        report = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        version = report["version"]
        timed = [row for row in report["results"] if row["timing"]] * (version == REPORT_VERSION)
        medians = {
            (row["model"], row["config"]): float(row["timing"]["median_ms"]) for row in timed
        }
    except OSError as error:
        raise file_error("read", path, error) from None
    except ValueError, LookupError, TypeError, RecursionError:
        raise SuiteError(f"{path} is not a report of `eyas suite bench`") from None
    if version != REPORT_VERSION:
        raise SuiteError(f"{path} has version {version}, but this Eyas reads {REPORT_VERSION}")
    if not all(0 < median < math.inf for median in medians.values()):
        raise SuiteError(f"{path} has a median_ms that is not a positive number")
    return medians
