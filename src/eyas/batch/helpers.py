"""A short batch, in which this process works too and never waits for a helper to start."""

import multiprocessing
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from eyas.format.cpu_count import default_thread_count


def spare_cores() -> int:
    """How many workers this process may start. Where it is a worker itself, its pool has them."""
    return 1 if multiprocessing.parent_process() else default_thread_count()


class Helpers[Job: Hashable, Result]:
    """A thread for each other core. `elsewhere` runs a job through another process."""

    def __init__(self, elsewhere: Callable[[Job], Result]) -> None:
        self._elsewhere, self._count = elsewhere, spare_cores() - 1
        self._pool: ThreadPoolExecutor | None = None
        self._futures: dict[Job, Future[Result]] = {}

    def start(self, job: Job) -> None:
        """One whose result will probably be wanted."""
        if self._count > 0 and job not in self._futures:
            self._pool = self._pool or ThreadPoolExecutor(self._count, "eyas-helper")
            self._futures[job] = self._pool.submit(self._elsewhere, job)

    def finish(self, jobs: Sequence[Job], here: Callable[[Job], Result]) -> list[Result]:
        """A job that fails elsewhere is run here, so errors are those of a run with no helpers."""
        futures = [self._futures.pop(job, None) for job in jobs]
        # The helpers take jobs from the front, and this process from the back.
        own = {i: here(jobs[i]) for i, f in reversed([*enumerate(futures)]) if not f or f.cancel()}
        for i, future in enumerate(futures):
            if future is not None and i not in own:
                own[i] = here(jobs[i]) if future.exception() else future.result()
        return [own[i] for i in range(len(jobs))]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
