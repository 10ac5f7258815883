"""`eyas compile` and `eyas opt`."""

import json

import onnx
import pytest
from support.commands import eyas_command
from support.onnx_models import parse_model
from support.samples import MULTIPLY, lookup_model

import eyas
from eyas.compiler import driver
from eyas.compiler.ir.text import files
from eyas.compiler.options import PHASE_NAMES


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_flags_reach_the_compiler_and_are_recorded():
    switches = ["strip-debug-ops", "strip-source-map", "strip-symbols", "debug-sources"]
    flags = [f"--{name}" for name in (*switches, "no-optimize", "shape=ids=3")]
    targets = "--target=llvm-cpu:aarch64", "--target=reference"
    result = eyas_command("compile", "lookup.onnx", "-o", "m.eyas", *flags, *targets)
    assert result.stdout == ""
    report = json.loads(eyas_command("inspect", "m.eyas", "--json").stdout)
    assert report["options"] == {
        "targets": "llvm-cpu:aarch64 reference",
        "shapes": "ids=3",
        "optimize": "false",
        **{name.replace("-", "_"): "true" for name in switches},
    }
    assert report["functions"][0]["inputs"][0]["shape"] == [3]


def test_text_goes_to_standard_output():
    as_json = eyas_command("compile", "multiply.mlir", "--output-format=flatbuffer-text").stdout
    assert json.loads(as_json)["functions"][0]["name"] == "main"
    assert "vm.func" in eyas_command("compile", "multiply.mlir", "--output-format=mlir-text").stdout
    assert "flow.dispatch" in eyas_command("compile", "multiply.mlir", "--compile-to=flow").stdout


def test_compilation_stops_and_resumes_at_each_phase(folder):
    onnx.save(lookup_model(rows=files.MAX_INLINE_BYTES // 64 + 1)[0], "lookup.onnx")
    eyas_command("compile", source := "lookup.onnx", "-o", "direct.eyas")
    for phase in PHASE_NAMES:
        eyas_command("compile", source, "--compile-to", phase, "-o", source := f"{phase}.mlir")
        assert f'dense_file<"{source}.weights"' in (folder / source).read_text()
        eyas_command("compile", source, "-o", "resumed.eyas")
        assert (folder / "resumed.eyas").read_bytes() == (folder / "direct.eyas").read_bytes()
    backwards = eyas_command("compile", "hal.mlir", "--compile-to=graph", status=1)
    assert "the IR is at phase hal, which comes after graph" in backwards.stderr


def test_executables_are_dumped_even_if_the_module_is_cached(folder):
    arguments = "compile", "multiply.mlir", "-o", "m.eyas", "--target=llvm-cpu:x86-64-v3"
    eyas_command(*arguments)
    eyas_command(*arguments, "--dump-executables", "dump")
    stem = "module_dispatch_0_mul_llvm_cpu_x86_64_v3"
    traces = {f"{stem}.ll": "fmul <8 x float>", f"{stem}.mlir": "graph.mul", f"{stem}.s": "vmulps"}
    assert names_in(folder / "dump") == list(traces)
    for name, trace in traces.items():
        assert trace in (folder / "dump" / name).read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent.onnx"], 1, "cannot read absent.onnx"),
        (["lookup.onnx", "--target=llvm-cpu:z80"], 1, "no CPU called 'z80'"),
        (["lookup.onnx", "--shape=idz=1"], 1, "'idz', which is not an input"),
        (["lookup.onnx", "--shape=ids"], 2, "expected NAME=SIZES"),
        (["lookup.onnx", "--prefix=name"], 2, "--prefix goes with --emit"),
        (["lookup.onnx", "--weights=int3"], 2, "'int3' is not one of 'int8', 'int4'"),
        (["lookup.onnx", "--compile-to=stream"], 2, "--compile-to"),
        (["lookup.onnx", "--llvm-option=nope"], 2, "Unknown LLVM option: nope"),
        (["lookup.onnx", "-o", "./lookup.onnx"], 2, "it would overwrite lookup.onnx"),
        (["lookup.onnx", "-o", "absent/m.eyas"], 1, "cannot write absent/m.eyas"),
    ],
)
def test_a_mistake_leaves_the_earlier_output(folder, arguments, status, message):
    (folder / "m.eyas").write_text("earlier")
    assert message in eyas_command("compile", "-o", "m.eyas", *arguments, status=status).stderr
    assert names_in(folder) == ["lookup.onnx", "m.eyas", "multiply.mlir"]
    assert (folder / "m.eyas").read_text() == "earlier"


def test_a_module_needs_an_output_file():
    assert "--output" in eyas_command("compile", "lookup.onnx", status=2).stderr


def test_an_error_in_a_model_is_a_diagnostic_with_its_node():
    text = "g (float[2] a, float[3] b) => (float[2] y) { [sum] y = Add(a, b) }"
    onnx.save(parse_model(text), "bad.onnx")
    lines = eyas_command("compile", "bad.onnx", "-o", "m.eyas", status=1).stderr.splitlines()
    assert lines[0].startswith("[ERROR]: ")
    assert lines[1:] == ["  in: node 'sum' (Add)", "    in: bad.onnx"]


def test_an_interrupt_leaves_no_file(folder, monkeypatch):
    def interrupted(compiled, file):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(driver, "write", interrupted)
    assert (
        "interrupted" in eyas_command("compile", "lookup.onnx", "-o", "m.eyas", status=130).stderr
    )
    assert names_in(folder) == ["lookup.onnx", "multiply.mlir"]


def test_opt_runs_a_pipeline_on_a_file_or_standard_input(folder):
    from_file = eyas_command("opt", "multiply.mlir", "--pass-pipeline=builtin.module(flow)").stdout
    assert "flow.dispatch" in from_file
    assert eyas_command("opt", "-p", "flow", input=MULTIPLY).stdout == from_file
    eyas_command("opt", "multiply.mlir", "-p", "hal", "--target=reference", "-o", "hal.mlir")
    assert eyas.compile("hal.mlir").program.variants[0].target == "reference"


def test_opt_prints_as_it_is_asked():
    text = eyas_command("opt", "lookup.onnx", "--pretty", "--large-element-limit=4").stdout
    assert "__elided__" in text
    assert "loc(\"node 'pick' (Gather)\"" in text
    dumps = eyas_command("opt", "multiply.mlir", "-p", "cse", "--print-ir-after-all").stderr
    assert "IR Dump After cse" in dumps
    assert eyas_command("opt", "multiply.mlir", "-p", "cse").stderr == ""
    listed = eyas_command("opt", "--list-passes").stdout
    assert "capture-executable-sources{stage=...} (on builtin.module)" in listed


def test_opt_refuses_mistakes():
    assert "did you mean 'cse'" in eyas_command("opt", "multiply.mlir", "-p", "cs", status=2).stderr
    assert "at: <stdin>:1:1" in eyas_command("opt", input="nonsense", status=1).stderr
    plain = eyas_command("opt", "multiply.mlir", "--run-reproducer", status=1)
    assert "is not a crash reproducer" in plain.stderr
