"""A compile that runs out of disk or is killed, and one that replaces a module in use."""

import concurrent.futures
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.processes import run_python
from support.samples import lookup_model

import eyas
from eyas.format.atomic_file import atomic_file

IDS = np.array([1, 3])

# No file may grow beyond the limit. Its signal is a kill in the very middle of a write.
_LIMITED = """
    import resource, signal, sys
    from eyas.cli.main import main

    limit_bytes, action = int(sys.argv[1]), getattr(signal, sys.argv[2])
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGXFSZ, action)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))
    sys.stderr = sys.stdout
"""
_COMPILE = _LIMITED + "    main(['compile', sys.argv[3], '-o', sys.argv[4]])"


@pytest.fixture
def source(tmp_path):
    onnx.save(lookup_model(rows=4096)[0], path := tmp_path / "large.onnx")
    return path


@pytest.fixture
def output(tmp_path):
    """It holds an earlier, smaller module."""
    (folder := tmp_path / "out").mkdir()
    eyas.compile(lookup_model(columns=2)[0], cache=False).save(path := folder / "m.eyas")
    return path


def assert_looks_up(model, columns):
    np.testing.assert_array_equal(model(IDS)[0], lookup_model(columns=columns)[1][IDS])


def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(source, output, cache_folder):
    message = run_python(_COMPILE, 100_000, "SIG_IGN", source, output, status=1)
    assert f"cannot write {output}: File too large" in message
    assert list(output.parent.iterdir()) == [output]
    assert list(Path(cache_folder).rglob("*.eyas*")) == []
    assert_looks_up(eyas.load(output), 2)


def test_a_full_temporary_folder_is_named(source):
    script = f"""{_LIMITED}
    import eyas
    try:
        eyas.compile(sys.argv[3])
    except eyas.FileAccessError as error:
        print(error)
    """
    assert "cannot write a temporary file in /" in run_python(script, 100_000, "SIG_IGN", source)


def test_what_killed_compiles_leave_does_not_pile_up(source, output):
    for limit_bytes in 5_000, 200_000:
        run_python(_COMPILE, limit_bytes, "SIG_DFL", source, output, status=-signal.SIGXFSZ)
        assert len(list(output.parent.glob(".*.partial"))) == 1
        assert_looks_up(eyas.load(output), 2)
    run_python(_COMPILE, 1 << 30, "SIG_DFL", source, output)
    assert list(output.parent.iterdir()) == [output]
    assert_looks_up(eyas.load(output), 16)


def test_a_kill_while_the_cache_is_written_leaves_it_sound(source, cache_folder):
    script = """
        import os, shutil, signal, sys
        import eyas

        def copy_half(source, file, _):
            data = source.read()
            file.write(data[: len(data) // 2] if data.startswith(b"\\x89") else data)
            file.flush()
            if data.startswith(b"\\x89"):
                os.kill(os.getpid(), signal.SIGKILL)

        shutil.copyfileobj = copy_half
        eyas.compile(sys.argv[1])
    """
    run_python(script, source, status=-signal.SIGKILL)
    assert len(list(Path(cache_folder).rglob("*.partial"))) == 1
    for _ in range(2):
        assert_looks_up(eyas.compile(source), 16)
    assert len(list(Path(cache_folder).rglob("*.eyas"))) == 1


def test_writers_of_one_file_leave_each_other_alone(tmp_path):
    def write(letter):
        with atomic_file(path) as file:
            file.write(bytes([letter]) * 1000)
        return len(set(path.read_bytes()))

    path = tmp_path / "m.eyas"
    with atomic_file(path) as slow, concurrent.futures.ThreadPoolExecutor(4) as writers:
        assert set(writers.map(write, range(200))) == {1}
        slow.write(b"last")
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"last")]


def test_another_process_may_compile_over_a_loaded_module(source, output):
    called, not_yet_called = eyas.load(output), eyas.load(output)
    assert_looks_up(called, 2)
    run_python(_COMPILE, 1 << 30, "SIG_DFL", source, output)
    assert_looks_up(called, 2)
    assert_looks_up(not_yet_called, 2)
    assert_looks_up(eyas.load(output), 16)
