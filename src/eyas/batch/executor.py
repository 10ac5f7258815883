"""The one way to run a batch: a `concurrent.futures` executor, local or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager

from eyas.batch.cluster import cluster_executor
from eyas.batch.processes import ProcessPool
from eyas.errors import ArgumentError
from eyas.format.cpu_count import default_thread_count

# Takes how many jobs have finished, and how many there are.
type Progress = Callable[[int, int], None]


@contextmanager
def open_executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """`jobs` local processes, by default one for each core, or the Dask cluster at `scheduler`.

    Processes start when there is work for them. An exception ends the jobs that remain.
    """
    if scheduler is not None:
        with cluster_executor(scheduler) as executor:
            yield executor
        return
    if jobs is not None and jobs < 1:
        raise ArgumentError(f"the number of jobs must be at least 1, not {jobs}")
    pool = ProcessPool(jobs or default_thread_count())
    try:
        yield pool
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    pool.shutdown()


@contextmanager
def given_or_local(executor: Executor | None) -> Iterator[Executor]:
    if executor is not None:
        yield executor
    else:
        with open_executor() as local:
            yield local


def run_all[Job, Result](
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """The results in the order of `jobs`. The first failure cancels the rest, and is raised."""
    with given_or_local(executor) as running:
        futures = [running.submit(function, job) for job in jobs]
        try:
            for finished, future in enumerate(as_completed(futures), 1):
                future.result()
                if progress:
                    progress(finished, len(futures))
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]
