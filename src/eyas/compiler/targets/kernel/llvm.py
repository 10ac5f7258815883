"""Runs LLVM on a job, here or in a worker. The only way to LLVM."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Final

from eyas.compiler.hal.backend import LinkOptions
from eyas.compiler.targets.kernel import llvm_worker
from eyas.compiler.targets.kernel.llvm_worker import Job
from eyas.errors import CrashError

_SIZE_BYTES: Final = 8


def kernel_level(options: LinkOptions) -> int:
    """Never 0, at which LLVM reads a whole vector for one float, past the end of a buffer."""
    return 2 if options.optimize else 1


def run_job(job: Job, options: LinkOptions) -> bytes:
    if options.llvm_arguments or options.isolated:
        return run_worker(options.llvm_arguments, job)
    return llvm_worker.emit(job)


def _start_worker(arguments: Sequence[str], errors: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", llvm_worker.__file__, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def _line(job: Job) -> bytes:
    return json.dumps(job).encode() + b"\n"


def run_worker(arguments: Sequence[str], job: Job | None = None) -> bytes:
    """Run LLVM in a process of its own, which may be given options and may crash."""
    with _start_worker(arguments, subprocess.PIPE) as process:
        try:
            output, errors = process.communicate(_line(job) if job else b"")
        finally:
            process.kill()
    messages, status = errors.decode(errors="replace"), process.returncode
    if status or not output:
        how = f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
        raise CrashError(f"LLVM ended its process ({how})\n{messages}".rstrip())
    sys.stderr.write(messages)
    return output[_SIZE_BYTES:]


class Workers:
    """Processes that take one job after another, since each needs a tenth of a second to start."""

    def __init__(self) -> None:
        self._own = threading.local()
        self._lock = threading.Lock()
        self._processes: list[subprocess.Popen[bytes]] | None = []

    def run(self, job: Job) -> bytes:
        """In the calling thread's process."""
        with self._lock:
            if self._processes is None:
                raise CrashError("the workers have been stopped")
            if not hasattr(self._own, "process"):
                self._own.process = _start_worker((), subprocess.DEVNULL)
                self._processes.append(self._own.process)
        process = self._own.process
        process.stdin.write(_line(job))
        process.stdin.flush()
        size = int.from_bytes(process.stdout.read(_SIZE_BYTES))
        code: bytes = process.stdout.read(size)
        if not 0 < len(code) == size:
            raise CrashError("LLVM ended its process")
        return code

    def stop(self) -> None:
        with self._lock:
            processes, self._processes = self._processes or [], None
        for process in processes:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                pass  # Leaving the block closes its pipes, and waits for it.
