"""The wording that the terminal's table and the page share."""

from typing import Final

from eyas.tools.profile.measure import DispatchTime, Profile

COLUMNS: Final = ("#", "kernel", "result", "launches", "ms", "share", "GFLOP/s", "GB/s", "nodes")
TEXT_COLUMNS: Final = frozenset({"kernel", "result", "nodes"})


def cells(dispatch: DispatchTime, total_seconds: float) -> list[str]:
    """The text of each column but the nodes."""
    rates = dispatch.gflops_per_second, dispatch.gigabytes_per_second
    return [
        str(dispatch.index),
        dispatch.kernel,
        dispatch.result,
        str(dispatch.launches),
        f"{dispatch.seconds * 1e3:.3f}",
        f"{dispatch.seconds / total_seconds:.1%}",
        *("-" if rate is None else f"{rate:.1f}" for rate in rates),
    ]


def summary(profile: Profile) -> str:
    text = (
        f"{len(profile.timeline)} launches take {profile.dispatch_seconds * 1e3:.3f} ms; "
        f"a call without tracing takes {profile.call_seconds * 1e3:.3f} ms"
    )
    if flops := sum(dispatch.flops or 0 for dispatch in profile.dispatches):
        text += f", which is {flops / profile.call_seconds / 1e9:.1f} GFLOP/s"
    return f"{text}. Medians of {profile.runs} runs, {profile.threads} threads, {profile.target}."
