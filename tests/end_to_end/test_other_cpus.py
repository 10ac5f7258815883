"""CPUs that this machine may not be: their schedules here, and their code under qemu-user."""

import dataclasses
import os

import numpy as np
import pytest
from support.c_programs import Runner, emulator
from support.programs import assert_all_agree, assert_close, build, module_bytes
from support.random_graphs import RandomGraph
from support.samples import transformer_model
from support.target_programs import POINTWISE, SUMS, sample, tensor

import eyas
from eyas.compiler.graph.interpreter import interpret
from eyas.compiler.library import emit_object
from eyas.compiler.targets.llvm_cpu import description

# The oldest model of qemu's that has each target's features, so that a newer instruction traps.
EMULATED = {
    "aarch64": "cortex-a53",
    "aarch64-dotprod": "cortex-a76",
    "x86-64": "Opteron_G1,-pni",
    "x86-64-v2": "Nehalem",
    "x86-64-v3": "Haswell",
}
# EYAS_SEEDS=1000:2000 searches further.
SEEDS = range(*map(int, os.environ.get("EYAS_SEEDS", "3000:3012").split(":")))

on_each_emulated_cpu = pytest.mark.parametrize("name", EMULATED)


@pytest.mark.parametrize("bits", [128, 512])
@pytest.mark.parametrize("seed", range(1000, 1020))
def test_the_tiles_of_a_cpu_with_32_registers(monkeypatch, bits, seed):
    # LLVM splits what is too wide and spills what is too many, so this runs anywhere.
    name = f"pretend{bits}"
    cpu = dataclasses.replace(
        description.runnable_here()[0],
        name=name,
        vector_bits=bits,
        vector_registers=32,
        pair_product=None,
        byte_pair_product=None,
        byte_dot=None,
    )
    monkeypatch.setitem(description.DESCRIPTIONS, name, cpu)
    graph = RandomGraph(seed)
    assert_all_agree(graph.module, *graph.calls(), target=f"llvm-cpu:{name}")


@pytest.mark.parametrize("seed", range(2000, 2010))
def test_every_cpu_links_with_no_undefined_symbols(seed):
    targets = [f"llvm-cpu:{name}" for name in description.DESCRIPTIONS]
    data = module_bytes(RandomGraph(seed).module, targets)
    assert all(target.encode() in data for target in targets)


def emulated(model, name, folder):
    """Gives a function from arguments to results."""
    architecture = description.DESCRIPTIONS[name].architecture
    launcher = emulator(architecture, EMULATED[name])
    runner = Runner(model, folder, architecture)
    return lambda arguments: runner(arguments, launcher)[1]


def assert_emulation_agrees(module, calls, name, folder, compare=assert_close):
    run = emulated(eyas.load(module_bytes(module, [f"llvm-cpu:{name}"])), name, folder)
    for arguments in calls:
        expected = interpret(module.functions[0], arguments)
        for actual, wanted in zip(run(arguments), expected, strict=True):
            compare(actual, wanted)


def assert_each_close(actual, wanted):
    """Only f32 has any slack: a few units in the last place, for the polynomials."""
    assert actual.dtype == wanted.dtype
    with np.errstate(all="ignore"):
        if wanted.dtype == np.float32:
            np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=2e-38)
        elif wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, wanted)
        else:
            np.testing.assert_array_equal(actual.astype(np.float64), wanted.astype(np.float64))


@on_each_emulated_cpu
@pytest.mark.parametrize("seed", SEEDS)
def test_emulated_random_graphs(tmp_path, name, seed):
    graph = RandomGraph(seed)
    assert_emulation_agrees(graph.module, graph.calls(), name, tmp_path)


@on_each_emulated_cpu
@pytest.mark.parametrize("program", SUMS)
def test_emulated_products(tmp_path, name, program):
    assert_emulation_agrees(*SUMS[program](), name, tmp_path)


@on_each_emulated_cpu
@pytest.mark.parametrize("program", POINTWISE)
def test_emulated_edge_values(tmp_path, name, program):
    assert_emulation_agrees(*POINTWISE[program](), name, tmp_path, assert_each_close)


@on_each_emulated_cpu
@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_emulated_transformer_with_quantised_weights(tmp_path, name, weights):
    source, inputs = transformer_model(width=256)
    targets = [f"llvm-cpu:{name}", "reference"]
    model = eyas.compile(source, targets=targets, weights=weights)
    assert len(model.file.data) < source.ByteSize() * 0.75
    run, reference = emulated(model, name, tmp_path), eyas.load(model.file.data, "reference")
    for arguments in [*inputs.values()], [array[:1, ..., :1] for array in inputs.values()]:
        assert_close(*run(arguments), reference(*arguments))


def x86_library(names, folder):
    module = build(lambda b, x: b.contract(x, b.constant(sample(9, 40))), tensor(7, 9))
    model = eyas.load(module_bytes(module, [f"llvm-cpu:{name}" for name in names]))
    return Runner(model, folder, "x86_64")


def test_a_library_picks_the_best_variant_that_the_cpu_has(tmp_path):
    runner = x86_library(["x86-64-v2", "x86-64-v4", "x86-64", "x86-64-v3"], tmp_path)
    for cpu, name in {
        "Opteron_G1": "x86-64",
        "Penryn": "x86-64",
        "Nehalem": "x86-64-v2",
        "IvyBridge": "x86-64-v2",
        "Haswell": "x86-64-v3",
        "Haswell,-fma": "x86-64-v2",
        "Haswell,-xsave": "x86-64-v2",  # As if the system did not save the wide registers.
        "Haswell,level=4": "x86-64-v2",  # As if the firmware hid the leaf that has AVX2.
    }.items():
        target, (result,) = runner([sample(7, 9)], emulator("x86_64", cpu))
        assert target == f"llvm-cpu:{name}", cpu
        assert_close(result, sample(7, 9) @ sample(9, 40))


AVX512 = "avx512f, avx512bw, avx512cd, avx512dq, avx512vl"


@pytest.mark.parametrize(
    ("names", "cpu", "needs"),
    [
        (["x86-64-v2"], "Opteron_G1,-pni", "v2 needs sse3, ssse3, sse4.1, sse4.2, popcnt"),
        (["x86-64-v3"], "Nehalem", "v3 needs avx, avx2, fma, f16c"),
        (["x86-64-v4"], "Haswell", f"v4 needs {AVX512}"),
        (
            ["x86-64-v3", "x86-64-v4"],
            "IvyBridge",
            f"v4 needs avx2, fma, {AVX512}; llvm-cpu:x86-64-v3 needs avx2, fma",
        ),
    ],
)
def test_a_library_refuses_an_older_cpu_by_name(tmp_path, names, cpu, needs):
    refusal = x86_library(names, tmp_path).execute(
        [sample(7, 9)], emulator("x86_64", cpu), status=1
    )
    assert (
        f"status 34: this CPU cannot run the library: llvm-cpu:x86-64-{needs}\n" in refusal.stderr
    )


@pytest.mark.parametrize("name", description.DESCRIPTIONS)
def test_a_library_can_test_for_the_features_of_every_cpu(tmp_path, name):
    module = build(lambda b, x: b.add(x, x), tensor(3))
    header = emit_object(eyas.load(module_bytes(module, [f"llvm-cpu:{name}"])), tmp_path / "a.o")
    assert name in header.read_text()
