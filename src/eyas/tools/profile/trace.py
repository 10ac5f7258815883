"""A profile in the Trace Event format, which Perfetto and chrome://tracing open."""

from typing import Any

from eyas.tools.profile.measure import Profile


def chrome_trace(profile: Profile) -> dict[str, Any]:
    """One slice for each launch. Its arguments are those of its dispatch over the whole call."""
    dispatches = {dispatch.index: dispatch for dispatch in profile.dispatches}
    track = {"pid": 1, "tid": 1}
    names = [
        {"ph": "M", "name": kind, "args": {"name": name}, **track}
        for kind, name in (("process_name", profile.module), ("thread_name", profile.function))
    ]
    slices = []
    for launch in profile.timeline:
        # In whole nanoseconds, or rounding would make neighbours overlap and viewers nest them.
        start, end = (round(1e9 * (launch.start_seconds + s)) for s in (0, launch.seconds))
        dispatch = dispatches[launch.dispatch]
        slices.append(
            {
                "ph": "X",
                "cat": "dispatch",
                "name": dispatch.kernel,
                "ts": start / 1e3,
                "dur": (end - start) / 1e3,
                "args": dispatch.as_json(),
                **track,
            }
        )
    return {"displayTimeUnit": "ms", "traceEvents": [*names, *slices]}
