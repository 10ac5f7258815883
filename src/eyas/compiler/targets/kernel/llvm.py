"""Runs LLVM on a job, here or in a worker. The only way to LLVM."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence

from eyas.compiler.hal.backend import LinkOptions
from eyas.compiler.targets.kernel import llvm_worker
from eyas.compiler.targets.kernel.llvm_worker import Job
from eyas.errors import CrashError


def kernel_level(options: LinkOptions) -> int:
    """Never 0, at which LLVM reads a whole vector for one float, past the end of a buffer."""
    return 2 if options.optimize else 1


def run_job(job: Job, options: LinkOptions) -> bytes:
    if options.llvm_arguments or options.isolated:
        return run_worker(options.llvm_arguments, job)
    return llvm_worker.emit(job)


def run_worker(arguments: Sequence[str], job: Job | None = None) -> bytes:
    """Run LLVM in a process of its own, which may be given options and may crash."""
    finished = subprocess.run(
        [sys.executable, "-P", llvm_worker.__file__, *arguments],
        input=json.dumps(job).encode(),
        capture_output=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        check=False,
    )
    messages, status = finished.stderr.decode(errors="replace"), finished.returncode
    if status or not finished.stdout:
        how = f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
        raise CrashError(f"LLVM ended its process ({how})\n{messages}".rstrip())
    sys.stderr.write(messages)
    return finished.stdout
