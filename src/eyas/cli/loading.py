"""Opens the MODEL_OR_MODULE of a command."""

import os

import eyas
from eyas.cli.progress import progress
from eyas.errors import file_error
from eyas.format.file import MAGIC
from eyas.runtime.function import Function
from eyas.runtime.module import run_options


def is_module(path: str) -> bool:
    """A file named like a module is taken for one, so that the loader says what is wrong."""
    if not os.path.isfile(path) or path.endswith((".eyas", ".vmfb")):
        return True
    try:
        with open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError as error:
        raise file_error("read", path, error) from None


def load_or_compile(
    path: str,
    device: str = "cpu",
    threads: int | None = None,
    cache: bool = True,
    targets: tuple[str, ...] = (),
) -> eyas.Module:
    if is_module(path):
        return eyas.load(path, device, threads)
    from eyas.api import CompileRequest, compile_and_map

    request = CompileRequest(targets=targets if targets or device == "cpu" else (device,))
    with progress(f"compiling {os.path.basename(path)}") as on_step:
        file = compile_and_map(path, request, cache=cache, on_step=on_step)
    return eyas.Module(file, run_options(device, threads))


def choose_function(module: eyas.Module, name: str | None) -> Function:
    if name is None and len(module.functions) > 1 and "main" not in module.functions:
        raise eyas.ArgumentError(f"choose one with --function: {', '.join(module.functions)}")
    return module.main if name is None else module[name]
