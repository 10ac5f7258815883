"""Compiles programs for a GPU, and checks them on the mock driver or on a real one."""

import contextlib
import functools
import importlib.util
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support.programs import as_list, assert_close, module_bytes

import eyas
from eyas.compiler.graph.interpreter import interpret
from eyas.compiler.ir.types import TensorType
from eyas.compiler.targets.cuda import backend
from eyas.format.cuda_image import Image
from eyas.format.dtypes import DType
from eyas.runtime.cuda import driver


@contextlib.contextmanager
def mock_gpu():
    """Modules that are compiled within the block, without the cache, run on the emulator."""
    from support.cuda_driver import MockDriver

    code_by_ptx, compile_ptx = {}, backend.compile_ptx

    def remembering(unit, *arguments):
        ptx = compile_ptx(unit, *arguments)
        code_by_ptx[ptx] = unit.entries
        return ptx

    api = MockDriver(code_by_ptx)
    driver.the_gpu.cache_clear()
    try:
        with (
            mock.patch.object(backend, "compile_ptx", remembering),
            mock.patch.object(driver, "bindings", lambda: api),
        ):
            yield api
    finally:
        driver.the_gpu.cache_clear()


@functools.cache
def find_ptxas():
    """That of NVIDIA's package, which is in the extra `test`, or else a toolkit's."""
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else []
    found = [path for folder in folders for path in sorted(Path(folder).glob("*/bin/ptxas"))]
    return found[0] if found else shutil.which("ptxas")


def ptx_of(model):
    (variant,) = (variant for variant in model.program.variants if variant.device == "cuda")
    return Image.read(variant.image).ptx


def assemble(ptx):
    """Gives the bytes that each entry point spills."""
    if find_ptxas() is None:
        pytest.skip("ptxas is not installed")
    architecture = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.ptx").write_text(ptx)
        command = [find_ptxas(), f"-arch={architecture}", "-v", "module.ptx"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    assert "Performance Loss" not in finished.stderr, finished.stderr
    pattern = r"entry function '(\S+)'.*?(\d+) bytes spill stores"
    return {name: int(size) for name, size in re.findall(pattern, finished.stderr, re.DOTALL)}


def load_on_gpu(module, *other_targets, target="cuda:sm_90"):
    return eyas.load(module_bytes(module, [target, *other_targets]), device="cuda")


def assert_gpu_agrees(gpu, module, *calls, tolerance=1e-4, target=None):
    """With NumPy, and to the bit with itself when its threads run in another order."""
    model = load_on_gpu(module, target=target or "cuda:sm_{}{}".format(*gpu.capability))
    for ptx in ptx_of(model).values():
        assemble(ptx)
    for arguments in calls:
        expected = interpret(module.functions[0], arguments)
        # A new session has new memory, which touches a guard page and holds no earlier results.
        gpu.backwards = False
        first = as_list(model.session()(*arguments))
        for actual, wanted in zip(first, expected, strict=True):
            assert_close(actual, wanted, tolerance)
        gpu.backwards = True
        for actual, wanted in zip(as_list(model.session()(*arguments)), first, strict=True):
            np.testing.assert_array_equal(actual, wanted)
    assert not gpu.overruns
    return model


def assert_launched(gpu, *stages):
    """Only the mock knows."""
    assert gpu.launched is None or set(gpu.launched) >= set(stages), set(gpu.launched)


def tensor(*shape, dtype=DType.F32):
    return TensorType(shape, dtype)


def sample(*shape, dtype=DType.F32):
    """The same for the same shape, whichever tests run."""
    numbers = np.random.default_rng(shape)
    if dtype.is_float:
        return numbers.standard_normal(shape).astype(dtype.numpy)
    return numbers.integers(*dtype.integer_range, shape, dtype.numpy, endpoint=True)
