"""Runs Python in a process of its own, where it may be capped, killed or forked."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

# Only a hang comes near it.
_TIMEOUT_SECONDS = 120


def run_python(script, *arguments, status=0):
    """Gives what the script printed. It can import `support`."""
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        # Each thread of OpenBLAS takes address space.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=_TIMEOUT_SECONDS,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def cap_memory(more_bytes):
    """Let this process take only so much more address space. Linux only."""
    import resource

    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + more_bytes, resource.RLIM_INFINITY))
