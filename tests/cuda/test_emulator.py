"""The emulator finds the mistakes that the other tests rely on it to find."""

import pytest
from support.cuda_programs import assert_gpu_agrees, sample, tensor
from support.programs import build

from eyas.compiler.targets.cuda import instructions
from eyas.compiler.targets.cuda.threads import Context


def check_transpose(gpu):
    module = build(lambda b, x: b.transpose(x, [1, 0]), tensor(32, 32))
    assert_gpu_agrees(gpu, module, [sample(32, 32)])


def test_a_missing_barrier(emulated, monkeypatch):
    monkeypatch.setattr(Context, "barrier", lambda c: None)
    with pytest.raises(AssertionError, match="Not equal"):
        check_transpose(emulated)


def test_a_barrier_that_some_threads_skip(emulated, monkeypatch):
    barrier = Context.barrier

    def partly(c):
        with c.b.when(c.thread < 64):
            barrier(c)

    monkeypatch.setattr(Context, "barrier", partly)
    with pytest.raises(AssertionError, match="diverge at a barrier"):
        check_transpose(emulated)


def test_a_panel_that_is_read_before_its_copies_arrive(emulated, monkeypatch):
    wait = instructions.await_copies
    monkeypatch.setattr(instructions, "await_copies", lambda b, pending: wait(b, pending + 1))
    module = build(lambda b, x, y: b.contract(x, y), tensor(32, 120), tensor(120, 32))
    with pytest.raises(AssertionError, match=r"Not equal|ends before its copies"):
        assert_gpu_agrees(emulated, module, [sample(32, 120), sample(120, 32)])
