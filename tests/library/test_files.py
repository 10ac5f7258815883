"""What `--emit` writes, and how it links."""

import shutil
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from support.c_programs import EXAMPLES, Runner, build_program, c_compiler, execute, tool
from support.commands import eyas_command, python_process
from support.programs import as_list, build, module_bytes
from support.samples import transformer_model

import eyas
from eyas.compiler.ir.dims import symbol
from eyas.compiler.ir.types import TensorType
from eyas.compiler.library import emit_object, emit_shared
from eyas.compiler.library.interface import DTYPE_NAMES, EXPORTS
from eyas.compiler.targets.llvm_cpu.description import DESCRIPTIONS
from eyas.format.cpu_features import host_architecture
from eyas.format.dtypes import DType

DIGITS = EXAMPLES / "digits/digits.onnx"
FOREIGN = "aarch64" if host_architecture() == "x86_64" else "x86-64"


def scaling(factor, targets=("llvm-cpu",)):
    module = build(lambda b, x: b.mul(x, factor), TensorType((symbol("n"),), DType.F32))
    return eyas.load(module_bytes(module, targets))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(("emit", "name"), [("shared", "libdigits.so"), ("object", "libdigits.o")])
def test_the_example_reads_its_digit(tmp_path, emit, name):
    c_compiler()
    eyas_command("compile", DIGITS, "--emit", emit, "-o", tmp_path / name)
    assert names_in(tmp_path) == ["libdigits.h", name]
    program = build_program(tmp_path, EXAMPLES / "c/classify.c", name)
    assert execute(program).stdout.startswith("3 (")


def test_c_gives_the_very_results_of_python(tmp_path):
    source, inputs = transformer_model()
    model = eyas.compile(source)
    target, (result,) = Runner(model, tmp_path)(inputs.values())
    assert target == model.program.variants[0].target
    np.testing.assert_array_equal(result, model(**inputs))


def test_a_module_of_format_1_becomes_a_library(tmp_path):
    model = eyas.load(Path(__file__).parents[1] / "runtime/format_1.eyas")
    shapes = ([n if isinstance(n, int) else 3 for n in spec.shape] for spec in model.inputs)
    arguments = [np.ones(shape, s.dtype) for shape, s in zip(shapes, model.inputs, strict=True)]
    here = [v.target for v in model.program.variants if v.architecture == host_architecture()]
    _, results = Runner(model, tmp_path, targets=here)(arguments)
    for actual, wanted in zip(results, as_list(model(*arguments)), strict=True):
        np.testing.assert_array_equal(actual, wanted)


TWO_MODELS = """
#include <stdio.h>
#include "libtimer.h"
#include "libeyas.h"
#include "libtimer.h"

int main(void) {
  float x = 5;
  int64_t one = 1;
  eyas_tensor value = {&x, sizeof x, EYAS_FLOAT32, 1, &one};
  timer_context *first;
  eyas_context *second;
  if (timer_context_create(&first, 0) || eyas_context_create(&second, 0)) return 1;
  if (timer_call(first, TIMER_FUNCTION_MAIN, &value, 1, &value, 1)) return 1;
  if (eyas_call(second, EYAS_FUNCTION_MAIN, &value, 1, &value, 1)) return 1;
  printf("%g", *(float *)value.data);
  return 0;
}
"""


@pytest.mark.parametrize(
    ("emit", "suffix", "compiler", "flags"),
    [
        (emit_shared, "so", "cc", ["-std=c99"]),
        (emit_object, "o", "cc", ["-static", "-Wl,--gc-sections"]),
        (emit_object, "o", "c++", ["-std=c++11"]),
    ],
)
def test_two_models_link_into_one_program(tmp_path, emit, suffix, compiler, flags):
    compiler, names = tool(compiler), [f"libtimer.{suffix}", f"libeyas.{suffix}"]
    for name, factor in zip(names, (2, 3), strict=True):
        emit(scaling(factor), tmp_path / name)
    (tmp_path / "two.c").write_text(TWO_MODELS)
    program = build_program(tmp_path, *flags, "two.c", *names, compiler=compiler)
    assert execute(program).stdout == "30"


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_a_shared_library_is_self_contained_and_never_writable_and_executable(
    tmp_path, architecture
):
    c_compiler(architecture)
    targets = [
        f"llvm-cpu:{n}" for n, cpu in DESCRIPTIONS.items() if cpu.architecture == architecture
    ]
    assert emit_shared(scaling(2, targets), tmp_path / "lib3 é,x.so.1").name == "lib3 é,x.h"
    with open(tmp_path / "lib3 é,x.so.1", "rb") as file:
        elf = ELFFile(file)
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        defined = {s.name for s in symbols if s.name and s["st_shndx"] != "SHN_UNDEF"}
        assert defined == {f"model_3_x_{name}" for name in EXPORTS}
        tags = [*elf.get_section_by_name(".dynamic").iter_tags()]
        needed = {tag.needed.split(".")[0] for tag in tags if tag["d_tag"] == "DT_NEEDED"}
        assert needed <= {"libc", "libpthread"}
        assert "DT_TEXTREL" not in {tag["d_tag"] for tag in tags}
        segments = [*elf.iter_segments()]
        assert "PT_GNU_STACK" in {segment["p_type"] for segment in segments}
        assert all(~segment["p_flags"] & (P_FLAGS.PF_W | P_FLAGS.PF_X) for segment in segments)


def test_any_names_stay_text(tmp_path):
    names = (
        "a.b",
        "a_b",
        "A b",
        "int",
        "*/ #error /*",
        '"\\',
        "\n#error ??/",
        "é%n",
        "count",
        "漢",
    )
    types = [TensorType((symbol("n"),), DType.F32)] * len(names)
    module = build(lambda b, *xs: b.concat(xs, 0), *types)
    module.functions[0].input_names, module.functions[0].sym_name = names, "*/ max"
    header = emit_object(eyas.load(module_bytes(module)), tmp_path / "int.o")
    assert "INT_MAX_INPUT_A_B_3 = 2" in header.read_text("ascii")
    (tmp_path / "names.c").write_text("""
        #include <limits.h>
        #include <stdio.h>
        #include "int.h"
        int main(void) {
          const eyas_function *f = &int_describe()->functions[INT_FUNCTION_MAX];
          for (int i = 0; i < INT_MAX_INPUT_COUNT; i++) printf("%s|", f->inputs[i].name);
          return 0;
        }""")
    program = build_program(tmp_path, "-std=c99", "names.c", "int.o")
    assert execute(program).stdout.split("|") == [*names, ""]


def test_every_element_type_has_a_number():
    assert {dtype.numpy_name for dtype in DType} == set(DTYPE_NAMES[1:])


def test_weights_are_written_once_and_never_copied_in_memory(tmp_path):
    table = np.arange(8 << 20, dtype=np.float32)
    module = build(lambda b, x: b.add(x, b.constant(table)), TensorType(table.shape, DType.F32))
    model = eyas.load(module_bytes(module, ["llvm-cpu:x86-64", "llvm-cpu:x86-64-v3"]))
    tracemalloc.start()
    emit_object(model, tmp_path / "a.o")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < table.nbytes / 4
    assert table.nbytes < (tmp_path / "a.o").stat().st_size < table.nbytes * 1.1


def test_a_module_gives_the_same_library_as_its_model(tmp_path):
    targets = "--target=llvm-cpu:x86-64-v2", "--target=llvm-cpu:aarch64"
    eyas_command("compile", DIGITS, *targets, "--target=reference", "-o", tmp_path / "m.eyas")
    for source, name in (tmp_path / "m.eyas", "a"), (DIGITS, "b"):
        options = "--emit=object", "--prefix=Digits", targets[1]
        eyas_command("compile", source, *options, "-o", tmp_path / f"{name}.o")
    assert (tmp_path / "a.h").read_text() == (tmp_path / "b.h").read_text()
    assert "Digits_call(" in (tmp_path / "a.h").read_text()
    assert (tmp_path / "a.o").read_bytes() == (tmp_path / "b.o").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 1, "for one architecture, not aarch64 and x86_64"),
        (["--target=reference"], 1, "needs an llvm-cpu target, not reference"),
        (["--target=llvm-cpu:x86-64-v4"], 1, "no variant for llvm-cpu:x86-64-v4"),
        (["--prefix=9;"], 1, "a prefix starts with a letter"),
        (["--shape=arg0=3"], 2, "is compiled already"),
        (["--compile-to=flow"], 2, "A C library is not text"),
        (["-o", "-"], 2, "must name a file"),
        (["-o", "a.h"], 1, "the name of the library's header"),
        (["-o", "."], 1, "is not a file"),
        (["--target=llvm-cpu:x86-64", "-o", "absent/a.o"], 1, "cannot write absent/a.h"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    scaling(2, ["llvm-cpu:x86-64", "llvm-cpu:aarch64", "reference"]).save("m.eyas")
    result = eyas_command(
        "compile", "m.eyas", "--emit=object", "-o", "a.o", *arguments, status=status
    )
    assert message in result.stderr
    assert names_in(tmp_path) == ["m.eyas"]


@pytest.mark.parametrize(
    ("cc", "message"),
    [("cc -Wl,--no-such-option", "could not link liba.so"), ("./absent", "cannot run CC=")],
)
def test_a_failed_link_leaves_the_earlier_files(tmp_path, monkeypatch, cc, message):
    c_compiler()
    for name in "liba.h", "liba.so":
        (tmp_path / name).write_text("earlier")
    monkeypatch.setenv("CC", cc)
    with pytest.raises(eyas.CompileError, match=message):
        emit_shared(scaling(2), tmp_path / "liba.so")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2


def test_the_next_compile_removes_what_a_killed_one_left(tmp_path):
    scaling(2).save(tmp_path / "m.eyas")
    # It answers -dumpmachine, and kills the compile when asked to link.
    script = f"[ $1 = -dumpmachine ] && exec {c_compiler()} $1; kill -9 $PPID"
    arguments = "compile", tmp_path / "m.eyas", "--emit=shared", "-o", tmp_path / "liba.so"
    assert python_process("-m", "eyas", *arguments, CC=f"sh -c '{script}' cc").returncode == -9
    assert [name for name in names_in(tmp_path) if not name.startswith(".")] == ["m.eyas"]
    assert len(names_in(tmp_path)) > 1
    eyas_command(*arguments)
    assert names_in(tmp_path) == ["liba.h", "liba.so", "m.eyas"]


def test_without_a_cross_compiler_only_an_object_can_be_made(tmp_path, monkeypatch):
    model = scaling(2, [f"llvm-cpu:{FOREIGN}"])
    monkeypatch.setenv("CC", c_compiler())
    monkeypatch.setenv("PATH", str(tmp_path))
    assert shutil.which("cc") is None
    with pytest.raises(eyas.CompileError, match="use --emit object"):
        emit_shared(model, tmp_path / "liba.so")
    emit_object(model, tmp_path / "liba.o")
    assert names_in(tmp_path) == ["liba.h", "liba.o"]


def test_other_systems_and_other_objects_get_a_message(tmp_path, monkeypatch):
    model = scaling(2)
    with pytest.raises(eyas.ArgumentError, match=r"made from an eyas\.Module, not a str"):
        emit_object("model.onnx", tmp_path / "a.o")
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(eyas.CompileError, match="on Linux only, and this is darwin"):
        emit_object(model, tmp_path / "a.o")
