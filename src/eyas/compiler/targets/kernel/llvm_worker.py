"""Makes the calls to LLVM, in this process or, run as a script, in a disposable one.

It imports nothing of Eyas, so that a worker starts quickly.
"""

import faulthandler
import functools
import json
import os
import sys
from typing import NamedTuple

import llvmlite.binding as llvm


class Job(NamedTuple):
    text: str
    triple: str
    cpu: str
    features: str
    level: int  # Of optimisation.
    assembly: bool  # Otherwise an object file.


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def host_cpu_name() -> str:
    return str(llvm.get_host_cpu_name())


def emit(job: Job) -> bytes:
    _initialize()
    machine = llvm.Target.from_triple(job.triple).create_target_machine(
        cpu=job.cpu,
        features=job.features,
        opt=job.level,
        reloc="pic",
        codemodel="small",
    )
    # A context of its own, so that nothing of one compile stays behind for the next.
    module = llvm.parse_assembly(job.text, llvm.create_context())
    module.triple = job.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    # The builder has hoisted and merged already. What is left is to put variables in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    if job.assembly:
        return str(machine.emit_assembly(module)).encode()
    return bytes(machine.emit_object(module))


def main() -> None:
    """The arguments are LLVM's options. Each line of standard input is a job, as JSON.

    Each result is written after its size, in 8 bytes.
    """
    faulthandler.enable()
    _initialize()
    for option in sys.argv[1:]:
        llvm.set_option("eyas", option)
    with os.fdopen(os.dup(1), "wb") as result:
        os.dup2(2, 1)  # Some options make LLVM print.
        for line in sys.stdin:
            code = emit(Job(*json.loads(line)))
            result.write(len(code).to_bytes(8) + code)
            result.flush()


if __name__ == "__main__":
    main()
