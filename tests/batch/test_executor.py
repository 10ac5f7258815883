import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Executor
from pathlib import Path

import pytest
from support.cluster import wait_until

import eyas
from eyas.batch import cluster
from eyas.batch.executor import open_executor, run_all
from eyas.batch.helpers import spare_cores


def test_jobs_run_in_other_processes_and_results_keep_their_order():
    seen = []
    with open_executor(2) as executor:
        assert isinstance(executor, Executor)
        assert executor.submit(os.getpid).result() != os.getpid()
        assert executor.submit(spare_cores).result() == 1
        assert run_all(abs, [-3, 2, -1], executor, lambda *counts: seen.append(counts)) == [3, 2, 1]
    assert seen == [(1, 3), (2, 3), (3, 3)]


def test_a_killed_workers_job_is_run_again_and_a_crash_fails_only_its_own_job(tmp_path):
    def dies_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    with open_executor(1) as executor:
        once, always = executor.submit(dies_once), executor.submit(os._exit, 3)
        after = executor.submit(abs, -1)
        with pytest.raises(eyas.CompileError, match="worker process died"):
            always.result()
        assert (once.result(), after.result()) == ("done", 1)


def test_an_exception_ends_the_jobs_that_are_running(tmp_path):
    def never_ends():
        (tmp_path / "started").touch()
        time.sleep(600)

    with pytest.raises(KeyboardInterrupt), open_executor(1) as executor:
        worker = executor.submit(os.getpid).result()
        executor.submit(never_ends)
        wait_until((tmp_path / "started").exists)
        raise KeyboardInterrupt
    assert not is_running(worker)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_script_needs_no_guard_and_its_workers_do_not_outlive_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time\n"
        "from eyas.batch.executor import open_executor\n"
        "print('started')\n"
        "with open_executor(1) as executor:\n"
        "    print(executor.submit(os.getpid).result(), flush=True)\n"
        "    time.sleep(600)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, script], text=True, **pipes) as parent:
        try:
            assert parent.stdout.readline() == "started\n"
            worker = int(parent.stdout.readline())
        finally:
            parent.kill()
    wait_until(lambda: not is_running(worker))


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(eyas.ExecutionError, match=f"cannot reach a Dask scheduler at {address}"),
            open_executor(scheduler=address),
        ):
            pass


def test_a_cluster_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(eyas.ExecutionError, match="`dask` extra"), open_executor(scheduler=""):
        pass
