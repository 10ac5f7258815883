"""The C API, from the C programs beside this file."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from support.c_programs import build_program, c_compiler, emulator, execute
from support.programs import module_bytes

import eyas
from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.state import declare_state, load_state, update_state
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.builtin import Function, Module, Return
from eyas.compiler.ir.core import Block, Builder
from eyas.compiler.ir.dims import symbol
from eyas.compiler.ir.location import NamedLocation
from eyas.compiler.ir.types import TensorType
from eyas.compiler.library import emit_object, emit_shared
from eyas.format.cpu_count import default_thread_count
from eyas.format.dtypes import DType

HERE = Path(__file__).parent
N = symbol("n")
ROW, CACHE = TensorType((4,), DType.F32), TensorType((1 << 24, 4), DType.F32)
COUNT = TensorType((), DType.I64)


def lookup(b, x, ids, scale):
    b.location = NamedLocation("node '100%s {0} é\"' (Gather)")
    rows = b.insert_unit_dims(b.checked_index(ids, 10, wraps=True), [1])
    table = b.constant(np.arange(40, dtype=np.float32).reshape(10, 4))
    return {"sum": b.add(x, b.mul(b.gather(table, [rows, b.iota((N, 4), 1)]), scale)), "same": ids}


def count_up(b, count):
    return {"range": b.iota((b.bind_size(count, "length"),), 0)}


def spin(b, count):
    times, start = b.bind_size(count, "times"), b.constant(np.int64(0))
    (total,) = control_flow.repeat(b, times, [start], lambda i, v: [b.add(v[0], 2)], str)
    return {"total": total}


def add(b, x):
    total = b.add(load_state(b, "total", ROW), x)
    update_state(b, {"total": total})
    return {"total": total}


def remember(b):
    total, coordinates = load_state(b, "total", ROW), [b.constant(np.zeros(4, np.int64))]
    cache = b.scatter(load_state(b, "cache", CACHE), [*coordinates, b.iota((4,), 0)], total)
    update_state(b, {"cache": cache})
    return {"total": total}


def compile_model(target):
    module, scalar = Module.empty(), TensorType((), DType.F32)
    rows = {"x": TensorType((N, 4), DType.F32), "ids": TensorType((N,), DType.I32)}
    for name, body, inputs in (
        ("lookup", lookup, {**rows, "scale": scalar}),
        ("range", count_up, {"count": COUNT}),
        ("spin", spin, {"count": COUNT}),
        ("add", add, {"x": ROW}),
        ("remember", remember, {}),
    ):
        block = Block(inputs.values())
        results = body(GraphBuilder(block), *block.arguments)
        Builder(block).create(Return, results.values())
        function = Builder(module.body).create(Function, regions=[block], sym_name=name)
        function.input_names, function.output_names = tuple(inputs), tuple(results)
    module.functions[0].defaults = {"scale": Dense(np.array(2, np.float32))}
    declare_state(module, "total", np.arange(4, dtype=np.float32))
    declare_state(module, "cache", np.broadcast_to(np.float32(0), CACHE.shape))
    return eyas.load(module_bytes(module, [target]))


def build_calls(model, folder, architecture=None):
    compiler = c_compiler(architecture)
    emit_shared(model, folder / "libmodel.so")
    return build_program(folder, HERE / "calls.c", "-lmodel", compiler=compiler)


@pytest.fixture(scope="module")
def model():
    return compile_model("llvm-cpu")


@pytest.fixture(scope="module")
def program(model, tmp_path_factory):
    return build_calls(model, tmp_path_factory.mktemp("calls"))


PORTABLE = ["signatures", "defaults", "results_as_inputs", "empty_tensors", "bad_inputs"]
PORTABLE += ["buffers", "sizes_from_data", "cancelling", "many_threads"]


@pytest.mark.parametrize("scenario", [*PORTABLE, "a_huge_call", "state", "forking"])
def test_scenario(program, scenario):
    execute(program, scenario)


def test_the_scenarios_on_aarch64(tmp_path):
    launcher = emulator("aarch64", "cortex-a53")
    program = build_calls(compile_model("llvm-cpu:aarch64"), tmp_path, "aarch64")
    for scenario in *PORTABLE, "failed_checks", "contexts":
        execute(*launcher, program, scenario)


def test_the_default_thread_count_is_that_of_python(program):
    assert execute(program, "contexts").stdout == f"{default_thread_count()}\n"


def test_a_failed_check_has_the_message_that_python_gives(model, program):
    messages = []
    for ids in [1, 12, -1], [1, 12]:
        with pytest.raises(eyas.CheckError) as caught:
            model["lookup"](np.zeros((3, 4), np.float32), ids)
        messages.append(str(caught.value))
    assert "100%s {0} é" in messages[0]
    assert execute(program, "failed_checks").stdout.splitlines() == messages


def test_unloading_ends_the_threads_and_unmaps_the_library(program, tmp_path):
    unloading = build_program(tmp_path, HERE / "unloading.c", "-I", program.parent, "-ldl")
    execute(unloading, program.with_name("libmodel.so"))


# A machine with 24 CPUs, whose cgroup files are the program's arguments: a name, then its text.
PRETEND = """
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include "libmodel.h"

static char **files;

int __wrap_sched_getaffinity(int process, size_t size_bytes, void *mask) {
  memset((char *)mask + size_bytes - 3, 0xFF, 3);
  return process;
}

FILE *__wrap_fopen(const char *path, const char *mode) {
  for (char **file = files; *file; file += 2)
    if (!strcmp(path, file[0])) return fmemopen(file[1], strlen(file[1]), mode);
  return NULL;
}

int main(int argc, char **argv) {
  model_context *context;
  files = argv + 1;
  if (!argc || model_context_create(&context, 0)) return 1;
  return printf("%d", model_thread_count(context)) < 0;
}
"""


def test_the_default_thread_count_stays_within_the_quota(model, tmp_path):
    emit_object(model, tmp_path / "libmodel.o")
    (tmp_path / "pretend.c").write_text(PRETEND)
    wrap = "-Wl,--wrap=fopen,--wrap=sched_getaffinity"
    program = build_program(tmp_path, "pretend.c", "libmodel.o", wrap)
    for files, expected in (
        ({}, 24),
        ({"cpu.max": "max 100000\n"}, 24),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "9000000 100000\n"}, 24),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 24),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 4),
    ):
        pairs = ((f"/sys/fs/cgroup/{name}", text) for name, text in files.items())
        assert int(execute(program, *itertools.chain(*pairs)).stdout) == expected
