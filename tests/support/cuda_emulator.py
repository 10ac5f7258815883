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
}
DECLARATIONS = """
declare i32 @gpu_tid()
declare i32 @gpu_ctaid()
declare ptr @gpu_shared()
declare void @gpu_barrier(i32)
declare i32 @gpu_shuffle(i32, i32, i32, i32, i32)
@gpu_misaligned = external global i64
attributes #0 = { nounwind }
"""
VECTOR_ACCESS = re.compile(r"^(?:%\w+ = load|store) <.*, (ptr %\w+), align (\d+)$", re.MULTILINE)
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


def _for_the_cpu(text):
    """Only what NVIDIA's back end alone understands is replaced."""
    numbers = itertools.count(1)

    def shuffle(match):
        return f"@gpu_shuffle(i32 {next(numbers)}, i32 {int(match[1] == 'up')}, "

    def with_alignment_check(match):
        n = next(numbers)
        return (
            f"%a{n} = ptrtoint {match[1]} to i64\n%b{n} = and i64 %a{n}, {int(match[2]) - 1}\n"
            f"%c{n} = load i64, ptr @gpu_misaligned\n%d{n} = or i64 %b{n}, %c{n}\n"
            f"store i64 %d{n}, ptr @gpu_misaligned\n{match[0]}"
        )

    text = re.sub(r"@llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x", r"@gpu_\1", text)
    text = re.sub(r"@llvm\.nvvm\.barrier.*", lambda _: f"@gpu_barrier(i32 {next(numbers)})", text)
    text = re.sub(r"@llvm\.nvvm\.shfl\.sync\.(bfly|up)\.i32\(i32 -1, ", shuffle, text)
    text = text.replace("addrspacecast ptr addrspace(3) @shared to ptr", "call ptr @gpu_shared()")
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
