"""A short batch, in which this process works too and never waits for a helper to start."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from eyas.format.cpu_count import default_thread_count

Job = TypeVar("Job")
Result = TypeVar("Result")


def spare_cores() -> int:
    """How many workers this process may start. Where it is a worker itself, its pool has them."""
    return 1 if multiprocessing.parent_process() else default_thread_count()


def run_with_helpers(
    here: Callable[[Job], Result], elsewhere: Callable[[Job], Result], jobs: Sequence[Job]
) -> list[Result]:
    """`elsewhere` gives the same results through another process.

    A job that fails there is run here, so errors are raised as if there were no helpers.
    """
    helpers = min(spare_cores(), len(jobs)) - 1
    if helpers < 1:
        return [*map(here, jobs)]
    pool = ThreadPoolExecutor(helpers, "eyas-helper")
    try:
        futures = [pool.submit(elsewhere, job) for job in jobs]
        # The helpers take jobs from the front, and this process from the back.
        own = {i: here(jobs[i]) for i in reversed(range(len(jobs))) if futures[i].cancel()}
        return [
            own[i] if i in own else here(jobs[i]) if future.exception() else future.result()
            for i, future in enumerate(futures)
        ]
    finally:
        pool.shutdown(cancel_futures=True)
