import os
import random
import struct
from pathlib import Path

import numpy as np
import pytest
from support.programs import build, module_bytes

import eyas
from eyas.compiler.ir.types import TensorType
from eyas.format.atomic_file import atomic_file
from eyas.format.dtypes import DType
from eyas.format.file import FORMAT_VERSION, MAGIC

X = np.ones((2, 8), np.float32)


def scaled_by(factor):
    matrix = np.eye(8, dtype=np.float32) * factor
    return module_bytes(
        build(lambda b, x: b.contract(x, b.constant(matrix)), TensorType(X.shape, DType.F32))
    )


@pytest.fixture(scope="module")
def data():
    return scaled_by(3)


def test_a_module_loads_from_a_path_or_any_bytes(data, tmp_path):
    eyas.load(data).save(path := tmp_path / "m.eyas")
    assert path.read_bytes() == data
    for source in path, str(path), bytearray(data), memoryview(data), np.frombuffer(data, np.uint8):
        np.testing.assert_array_equal(eyas.load(source)(X), 3 * X)


def test_any_changed_byte_is_refused(data):
    draw = random.Random(0)
    for position in [*range(64), *draw.sample(range(len(data)), 600), len(data) - 1]:
        damaged = bytearray(data)
        damaged[position] ^= 1 << draw.randrange(8)
        with pytest.raises(eyas.InvalidModuleError):
            eyas.load(damaged)


@pytest.mark.parametrize("length", [1, 7, 47, 48, 4096, -1])
def test_a_short_file_says_so(data, length):
    with pytest.raises(eyas.InvalidModuleError, match="is cut short"):
        eyas.load(data[:length])


def test_foreign_and_newer_files_are_refused_with_the_cause(data, tmp_path):
    newer = MAGIC + struct.pack("<Q", FORMAT_VERSION + 1) + data[16:]
    causes = {b"": "is empty", b"PK\x03\x04": "vmfb", b"\x08\x07": "compile it", newer: "upgrade"}
    for content, cause in causes.items():
        (tmp_path / "m.eyas").write_bytes(content)
        with pytest.raises(eyas.InvalidModuleError, match=cause):
            eyas.load(tmp_path / "m.eyas")
    with pytest.raises(FileNotFoundError, match=r"cannot read .*absent"):
        eyas.load(tmp_path / "absent")
    with pytest.raises(eyas.FileAccessError, match="directory"):
        eyas.load(tmp_path)


def test_saving_over_a_loaded_file_leaves_the_loaded_module_whole(data, tmp_path):
    eyas.load(data).save(path := tmp_path / "m.eyas")
    old = eyas.load(path)
    eyas.load(scaled_by(5)).save(path)
    np.testing.assert_array_equal(old(X), 3 * X)
    np.testing.assert_array_equal(eyas.load(path)(X), 5 * X)


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (path := tmp_path / "m.eyas").write_bytes(b"earlier")
    with pytest.raises(eyas.FileAccessError, match="No space"), atomic_file(path) as file:
        file.write(b"partial")
        raise OSError(28, os.strerror(28))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"


def test_a_file_of_format_1_still_runs():
    """Users' files must open in every later version, so never regenerate this one.

    It is format_1.onnxtxt, compiled for x86-64 and AArch64.
    """
    model = eyas.load(Path(__file__).with_name("format_1.eyas"), threads=2)
    x = np.arange(120_000, dtype=np.float32).reshape(-1, 2) % 5 - 2
    y, picked = model(x=x, steps=3, rows=[1, -1])
    expected = np.maximum(x @ np.float32([[1, 2, 3], [4, 5, 6]]), 0) * 8
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(picked, expected[[1, -1]])
    with pytest.raises(eyas.CheckError, match=r"\(Gather\): index 60000 is out of range"):
        model(x=x, steps=0, rows=[60_000])


def test_a_file_of_format_2_still_runs():
    """Never regenerate this one either. It is format_2.mlir, compiled for x86-64 and AArch64."""
    model = eyas.load(Path(__file__).with_name("format_2.eyas"))
    assert model(np.int64(3)).tolist() == [8, 16]
    assert model(np.int64(1)).tolist() == [16, 32]
    assert model.state["total"].tolist() == [24, 48]
    with pytest.raises(eyas.DeadlineError):
        model.run([1 << 46], timeout=0.2)  # Long enough to be polled.


@pytest.mark.parametrize("extra_bytes", [-4096, 12345])
def test_every_piece_of_a_large_file_is_checked(tmp_path, extra_bytes):
    table = np.random.default_rng(0).integers(0, 256, (32 << 20) + extra_bytes, np.uint8)
    module = build(lambda b, i: b.gather(b.constant(table), [i]), TensorType((1,), DType.I64))
    data, path = bytearray(module_bytes(module)), tmp_path / "large.eyas"
    path.write_bytes(data)
    for source in path, data:
        assert eyas.load(source)([9 << 20]) == table[9 << 20]
    for offset in (8 << 20) - 1, 8 << 20, 20 << 20, 32 << 20:
        data[offset] ^= 1
        with pytest.raises(eyas.InvalidModuleError, match="checksum"):
            eyas.load(data)
        data[offset] ^= 1
