"""Builds C programs against emitted libraries, and runs them here or under qemu-user."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from eyas.compiler.library import emit_object
from eyas.format.cpu_features import host_architecture

EXAMPLES = Path(__file__).parents[2] / "examples"
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def c_compiler(architecture=None):
    is_host = architecture in (None, host_architecture())
    return tool("cc" if is_host else f"{architecture}-linux-gnu-gcc")


def emulator(architecture, cpu):
    # Where Debian's cross compilers keep their libc.
    root = [] if architecture == host_architecture() else ["-L", f"/usr/{architecture}-linux-gnu"]
    return [tool(f"qemu-{architecture}"), "-cpu", cpu, *root]


def execute(*command, cwd=None, status=0):
    finished = subprocess.run(
        [*map(str, command)], cwd=cwd, capture_output=True, text=True, timeout=300, check=False
    )
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished


def build_program(folder, *arguments, compiler=None):
    """Headers and libraries are looked for in `folder`."""
    search = ("-I", folder, "-L", folder, "-Xlinker", f"-rpath={folder}")
    command = (compiler or c_compiler(), *STRICT, *search, *arguments, "-pthread", "-o", "program")
    execute(*command, cwd=folder)
    return folder / "program"


class Runner:
    """examples/c/run.c, linked with a model."""

    def __init__(self, model, folder, architecture=None, targets=()):
        self._model, self._folder = model, folder
        compiler = c_compiler(architecture)
        emit_object(model, folder / "libmodel.o", targets=targets)
        self._program = build_program(folder, EXAMPLES / "c/run.c", "libmodel.o", compiler=compiler)

    def execute(self, arguments, launcher=(), status=0):
        inputs = []
        for index, array in enumerate(arguments):
            (self._folder / f"in{index}").write_bytes(array.tobytes())
            inputs.append(f"{'x'.join(map(str, array.shape))}=in{index}")
        outputs = (f"out{index}" for index in range(len(self._model.outputs)))
        return execute(*launcher, self._program, *inputs, *outputs, cwd=self._folder, status=status)

    def __call__(self, arguments, launcher=()):
        """Gives the target that ran, and the results."""
        target, *lines = self.execute(arguments, launcher).stdout.splitlines()
        results = []
        for index, (spec, line) in enumerate(zip(self._model.outputs, lines, strict=True)):
            elements = np.frombuffer((self._folder / f"out{index}").read_bytes(), spec.dtype)
            results.append(elements.reshape(json.loads(line.rpartition(":")[2])))
        return target.removeprefix("target: "), results
