"""Workers of an existing Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Final

from eyas.errors import ArgumentError, ExecutionError

_CONNECT_SECONDS: Final = 10
_FIRST_WORKER_SECONDS: Final = 60


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """The scheduler gives a dead worker's jobs to another."""
    try:
        from distributed import Client
    except ImportError:
        raise ExecutionError("a cluster needs Dask; install Eyas with its `dask` extra") from None
    # Given no address, Dask would start a cluster of its own.
    if not address.strip():
        raise ArgumentError("the scheduler's address is empty")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ExecutionError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise ExecutionError(
                f"the scheduler at {address} has no workers; start one with `dask worker {address}`"
            ) from None
        # Jobs read and write files, so equal arguments do not mean an equal result.
        executor = client.get_executor(pure=False)
        try:
            yield executor
        finally:
            executor.shutdown(wait=False)
