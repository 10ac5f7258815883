"""Times every dispatch of a call."""

import dataclasses
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from eyas.errors import ArgumentError
from eyas.runtime.devices import Device, Words
from eyas.runtime.function import LoadedVariant
from eyas.runtime.module import Module
from eyas.tools.tracing import Dispatch, copied_session, select_function, traced

_BUDGET_SECONDS: Final = 2.0
_RUN_LIMITS: Final = (3, 200)


@dataclass(frozen=True)
class DispatchTime:
    """Totals over the launches of one call. The work is None if the module has no source map."""

    index: int
    kernel: str
    nodes: tuple[str, ...]
    # The result's type at the first launch, such as "1x128x384xf32".
    result: str
    launches: int
    seconds: float
    flops: int | None
    traffic_bytes: int | None

    @property
    def gflops_per_second(self) -> float | None:
        return None if self.flops is None else self.flops / self.seconds / 1e9

    @property
    def gigabytes_per_second(self) -> float | None:
        return None if self.traffic_bytes is None else self.traffic_bytes / self.seconds / 1e9

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "gflops_per_second": self.gflops_per_second,
            "gigabytes_per_second": self.gigabytes_per_second,
        }


@dataclass(frozen=True)
class Launch:
    """One run of the dispatch with this index. Launches lie end to end, as in native code."""

    dispatch: int
    start_seconds: float
    seconds: float


@dataclass(frozen=True)
class Profile:
    """Times are medians over `runs` calls. `timeline` is the call whose total is the median."""

    module: str
    function: str
    target: str
    threads: int
    runs: int
    # A whole call as users make it, without tracing.
    call_seconds: float
    dispatches: tuple[DispatchTime, ...]
    timeline: tuple[Launch, ...]

    @property
    def dispatch_seconds(self) -> float:
        return sum(dispatch.seconds for dispatch in self.dispatches)

    def by_kernel(self) -> tuple[DispatchTime, ...]:
        """One row for each kernel, under the index of its first dispatch."""
        groups: dict[str, list[DispatchTime]] = defaultdict(list)
        for dispatch in self.dispatches:
            groups[dispatch.kernel].append(dispatch)
        return tuple(
            dataclasses.replace(
                group[0],
                nodes=tuple(dict.fromkeys(node for row in group for node in row.nodes)),
                launches=sum(row.launches for row in group),
                seconds=sum(row.seconds for row in group),
                flops=_total(row.flops for row in group),
                traffic_bytes=_total(row.traffic_bytes for row in group),
            )
            for group in groups.values()
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "module": self.module,
            "function": self.function,
            "target": self.target,
            "threads": self.threads,
            "runs": self.runs,
            "call_seconds": self.call_seconds,
            "dispatch_seconds": self.dispatch_seconds,
            "dispatches": [dispatch.as_json() for dispatch in self.dispatches],
        }


def _total(amounts: Iterable[int | None]) -> int | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


class _Sample(NamedTuple):
    dispatch: Dispatch
    operands: Sequence[int]
    seconds: float


def profile(
    module: Module,
    inputs: Mapping[str, object] | Sequence[object],
    *,
    function: str | None = None,
    runs: int | None = None,
) -> Profile:
    """Call a function `runs` times with tracing and as often without: by default, for about 2 s."""
    if runs is not None and runs < 1:
        raise ArgumentError(f"runs must be at least 1, not {runs}")
    session = copied_session(module)
    plain = select_function(session, function)
    loaded = LoadedVariant(module.file, module.options.device)
    calls: list[list[_Sample]] = []

    def observe(device: Device, call: Words, dispatch: Dispatch, operands: Sequence[int]) -> int:
        start = device.clock_ns()
        failed = device.dispatch(call, dispatch.kernel, operands)
        nanoseconds = max(device.clock_ns() - start, 1)
        calls[-1].append(_Sample(dispatch, operands, nanoseconds / 1e9))
        return failed

    observed = traced(session, plain, loaded, observe)

    def traced_call() -> None:
        calls.append([])
        observed.run(inputs)

    # The first calls fault in the weights and the arenas, and start the threads.
    plain.run(inputs)
    warm_up_seconds = _seconds(traced_call)
    calls.clear()
    fewest, most = _RUN_LIMITS
    runs = runs or max(fewest, min(int(_BUDGET_SECONDS / 2 / warm_up_seconds), most))
    call_seconds = statistics.median(_seconds(lambda: plain.run(inputs)) for _ in range(runs))
    for _ in range(runs):
        traced_call()

    typical = sorted(calls, key=lambda samples: sum(s.seconds for s in samples))[runs // 2]
    return Profile(
        module=module.program.name,
        function=plain.name,
        target=loaded.variant.target,
        threads=module.options.threads,
        runs=runs,
        call_seconds=call_seconds,
        dispatches=_summarize(typical, calls),
        timeline=_timeline(typical),
    )


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _by_dispatch(samples: Sequence[_Sample]) -> dict[int, list[_Sample]]:
    groups: dict[int, list[_Sample]] = defaultdict(list)
    for sample in samples:
        groups[sample.dispatch.index].append(sample)
    return groups


def _summarize(typical: list[_Sample], calls: list[list[_Sample]]) -> tuple[DispatchTime, ...]:
    totals: dict[int, list[float]] = defaultdict(list)
    for call in calls:
        for index, samples in _by_dispatch(call).items():
            totals[index].append(sum(sample.seconds for sample in samples))
    rows = []
    for index, samples in sorted(_by_dispatch(typical).items()):
        dispatch = samples[0].dispatch
        result, flops, traffic_bytes = "", None, None
        if source := dispatch.source:
            result = ", ".join(
                "x".join([*map(str, dispatch.shape(binding, samples[0].operands)), binding.dtype])
                for binding in source.results
            )
            flops = sum(dispatch.size(source.flops, s.operands) for s in samples)
            traffic_bytes = sum(dispatch.size(source.traffic_bytes, s.operands) for s in samples)
        rows.append(
            DispatchTime(
                index=index,
                kernel=dispatch.kernel_name,
                nodes=dispatch.nodes,
                result=result,
                launches=len(samples),
                seconds=statistics.median(totals[index]),
                flops=flops,
                traffic_bytes=traffic_bytes,
            )
        )
    return tuple(rows)


def _timeline(samples: Sequence[_Sample]) -> tuple[Launch, ...]:
    launches, start = [], 0.0
    for sample in samples:
        launches.append(Launch(sample.dispatch.index, start, sample.seconds))
        start += sample.seconds
    return tuple(launches)
