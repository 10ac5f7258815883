"""Runs the LLVM text of GPU kernels on the CPU, thread by thread. See cuda_threads.c."""

import ctypes
import functools
import itertools
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import llvmlite.binding as llvm

FAULTS = {
    1: "threads diverge at a barrier",
    2: "lanes diverge at a shuffle",
    3: "misaligned access",
    4: "a block ends before its copies",
}
DECLARATIONS = """
declare i32 @gpu_tid()
declare i32 @gpu_ctaid()
declare ptr @gpu_shared()
declare i64 @gpu_shared_address()
declare float @exp2f(float)
declare void @gpu_barrier(i32)
declare i32 @gpu_shuffle(i32, i32, i32, i32, i32)
@gpu_misaligned = external global i64
attributes #0 = { nounwind }
"""
VECTOR_ACCESS = re.compile(r"^(?:%\w+ = load|store) <.*, (ptr %\w+), align (\d+)$", re.MULTILINE)
ASSEMBLY = re.compile(
    r'^(?:(%\w+) = )?call (.+?) asm sideeffect "(.*?);", ".*?"\((.*)\) convergent$', re.MULTILINE
)
TYPES = ["f16", "bf16", "tf32"]
# For each pattern, a function of cuda_instructions.c, and its options from the groups.
INSTRUCTIONS = {
    r"griddepcontrol|fence|wgmma\.(fence|commit|wait)": ("nothing", lambda _: []),
    r"cp\.async\.cg.*\+(\d+)\], .*, 16,": ("copy", lambda offset: [offset]),
    r"cp\.async\.commit": ("commit", list),
    r"cp\.async\.wait_group (\d+)": ("wait", lambda groups: [groups]),
    r"cvt\.rna\.tf32": ("round", list),
    r"ldmatrix.*x4(\.trans)?.*\+(\d+)": ("load_fragments", lambda t, at: [int(bool(t)), at]),
    r"mma\.sync.*k(\d+)\.row\.col\.f32\.(\w+)": (
        "multiply",
        lambda k, name: [TYPES.index(name), int(k) // (4 if name == "tf32" else 8)],
    ),
    r"wgmma\.mma_async.*n(\d+)k16\.f32\.(\w+).*, 1, 1, 1, 0, (\d)$": (
        "multiply_as_warpgroup",
        lambda columns, name, transposed: [columns, TYPES.index(name), transposed],
    ),
}
DECLARATIONS += "".join(f"declare void @gpu_{f}(i32, ptr, ptr)\n" for f, _ in INSTRUCTIONS.values())
SHUFFLES = ["bfly", "up", "idx"]
_lock = threading.Lock()


@functools.cache
def _scheduler():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(__file__).with_name("cuda_threads.c"), f"{folder}/threads.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", path, source], check=True)
        llvm.load_library_permanently(path)
        library = ctypes.CDLL(path)
    library.gpu_launch.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int] * 4
    return library


def _as_call(match, site):
    """An instruction of PTX as a call, with its operands and results in an array."""
    name, returned, text, arguments = match.groups()
    found = ((re.match(pattern, text), *entry) for pattern, entry in INSTRUCTIONS.items())
    groups, function, read_options = next(entry for entry in found if entry[0])
    options = [*read_options(*groups.groups()), 0, 0, 0][:3]
    lines = [f"store [3 x i32] [{', '.join(f'i32 {n}' for n in options)}], ptr %options"]
    for i, argument in enumerate(filter(None, arguments.split(", "))):
        lines += [f"store i64 0, ptr %word{i}", f"store {argument}, ptr %word{i}"]
    lines.append(f"call void @gpu_{function}(i32 {site}, ptr %word0, ptr %options)")
    if not returned.startswith("{"):
        return "\n".join(lines + [f"{name} = load {returned}, ptr %word0"] * bool(name))
    types, whole = returned.strip("{ }").split(", "), "poison"
    for i, ty in enumerate(types):
        part = name if i == len(types) - 1 else f"{name}.{i}"
        lines.append(f"{name}.w{i} = load {ty}, ptr %word{i}")
        lines.append(f"{part} = insertvalue {returned} {whole}, {ty} {name}.w{i}, {i}")
        whole = part
    return "\n".join(lines)


def _for_the_cpu(text):
    """Only what NVIDIA's back end alone understands is replaced."""
    numbers = itertools.count(1)

    def shuffle(match):
        return f"@gpu_shuffle(i32 {next(numbers)}, i32 {SHUFFLES.index(match[1])}, "

    def with_alignment_check(match):
        n = next(numbers)
        return (
            f"%a{n} = ptrtoint {match[1]} to i64\n%b{n} = and i64 %a{n}, {int(match[2]) - 1}\n"
            f"%c{n} = load i64, ptr @gpu_misaligned\n%d{n} = or i64 %b{n}, %c{n}\n"
            f"store i64 %d{n}, ptr @gpu_misaligned\n{match[0]}"
        )

    text = re.sub(r"@llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x", r"@gpu_\1", text)
    text = re.sub(r"@llvm\.nvvm\.barrier.*", lambda _: f"@gpu_barrier(i32 {next(numbers)})", text)
    text = re.sub(r"@llvm\.nvvm\.shfl\.sync\.(\w+)\.i32\(i32 -1, ", shuffle, text)
    text = text.replace("addrspacecast ptr addrspace(3) @shared to ptr", "call ptr @gpu_shared()")
    text = text.replace(
        "ptrtoint ptr addrspace(3) @shared to i64", "call i64 @gpu_shared_address()"
    )
    text = text.replace("@llvm.nvvm.ex2.approx.ftz.f32", "@exp2f")
    text = ASSEMBLY.sub(lambda match: _as_call(match, next(numbers)), text)
    words = "".join(f"%word{i} = getelementptr i64, ptr %word0, i64 {i}\n" for i in range(1, 136))
    arrays = f"%options = alloca [3 x i32]\n%word0 = alloca i64, i64 136\n{words}"
    text = re.sub(r"(?m)^define ptx_kernel .*\n", lambda head: head[0] + arrays, text)
    return VECTOR_ACCESS.sub(with_alignment_check, text.replace("ptx_kernel ", ""))


class EmulatedKernel:
    """One entry point of the code that a module's PTX was made from."""

    def __init__(self, code, name):
        head = code[name].partition("\n")[0]
        self._types = re.findall(r"[(,] ?(ptr|i64)", head)
        self.parameter_count = len(self._types)
        self.most_threads = int(re.search(r'"nvvm.maxntid"="(\d+)"', head)[1])
        self._code, self._name = code, name

    @functools.cached_property
    def _address(self):
        needed, pending = {}, [self._name]
        while pending:
            name = pending.pop()
            if name not in needed and name != "shared" and not name.startswith("llvm.nvvm."):
                needed[name] = self._code[name]
                pending += set(re.findall(r"@([\w.$]+)", needed[name]))
        loads = "".join(
            f"%w{i} = getelementptr i64, ptr %words, i64 {i}\n%p{i} = load {ty}, ptr %w{i}\n"
            for i, ty in enumerate(self._types)
        )
        arguments = ", ".join(f"{ty} %p{i}" for i, ty in enumerate(self._types))
        entry = f"define void @run(ptr %words) {{\n{loads}call void @{self._name}({arguments})\n"
        text = _for_the_cpu("\n".join([*needed.values(), entry + "ret void\n}"]))
        module = llvm.parse_assembly(text + DECLARATIONS, llvm.create_context())
        # Without optimisation, x86's instruction selector reads past a scalar that it blends.
        machine = llvm.Target.from_default_triple().create_target_machine(
            features=llvm.get_host_cpu_features().flatten(), opt=1, jit=True
        )
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        return self._engine.get_function_address("run")

    def launch(self, parameters, blocks, threads, shared_bytes, backwards):
        words = (ctypes.c_int64 * len(parameters))(*parameters)
        with _lock:
            launch = _scheduler().gpu_launch
            fault = launch(self._address, words, blocks, threads, shared_bytes, backwards)
        assert not fault, f"{self._name}: {FAULTS[fault]}"
