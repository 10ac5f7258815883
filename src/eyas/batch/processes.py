"""Worker processes on this machine."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any, Final

import loky
from loky.process_executor import TerminatedWorkerError

from eyas.errors import CompileError

# The first death may be an outside kill. A second is taken to be the job's own doing.
_ATTEMPTS: Final = 2
_PARENT_POLL_SECONDS: Final = 0.2


class ProcessPool(Executor):
    """A pool in which a worker's death fails one job at most.

    A death breaks a standard pool and every job in it, so each worker here is a pool of one.
    Workers do not import `__main__`, so scripts need no guard.
    """

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers, "eyas-worker")
        self._workers: dict[int, Any] = {}
        self._lock = threading.Lock()
        self._cancelled = False

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._threads.submit(self._run, fn, args, kwargs)

    def _run[T](self, fn: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
        thread = threading.get_ident()
        for _ in range(_ATTEMPTS):
            try:
                with self._lock:
                    if self._cancelled:
                        raise CancelledError
                    if thread not in self._workers:
                        self._workers[thread] = loky.ProcessPoolExecutor(
                            1, initializer=_serve, initargs=(os.getpid(),)
                        )
                    future: Future[T] = self._workers[thread].submit(fn, *args, **kwargs)
                return future.result()
            except TerminatedWorkerError:
                with self._lock:
                    del self._workers[thread]
        raise CompileError(
            f"the worker process died on each of {_ATTEMPTS} tries: it crashed or ran out of memory"
        )

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, the jobs that are running are ended too."""
        self._threads.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        with self._lock:
            self._cancelled = True
            workers = list(self._workers.values())
        for worker in workers:
            worker.shutdown(wait=wait, kill_workers=cancel_futures)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, lambda *_: None)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
