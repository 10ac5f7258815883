"""The reference back end: kernels stay IR, and NumPy runs them. It is for debugging."""

import ctypes
import math
from collections.abc import Mapping, Sequence

import numpy as np

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph.interpreter import Interpreter
from eyas.compiler.graph.ops import CheckedIndex
from eyas.compiler.graph.ops.elementwise import IndexOutOfRange
from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS, LinkOptions, Translation
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.text import parse_module, print_op
from eyas.errors import ArgumentError, UnsupportedModelError
from eyas.format.bytecode import Instruction
from eyas.format.dtypes import Array
from eyas.format.module import Variant


class ReferenceBackend:
    target = "reference"
    byte_dot_lhs = None
    half_products = ()
    wants_wide_products = False

    @staticmethod
    def parse(detail: str) -> ReferenceBackend:
        if detail:
            raise ArgumentError(f"the target 'reference' has no variant {detail!r}")
        return ReferenceBackend()

    def fuses_window(self, producer: KernelFunction, consumer: KernelFunction) -> bool:
        return False

    def translate(self, kernel: KernelFunction) -> Translation:
        return Translation({kernel.sym_name: print_op(kernel)})

    def translate_call(self, kernel: KernelFunction, callee: str) -> Translation:
        raise UnsupportedModelError(f"the target 'reference' cannot call object code ({callee})")

    def listings(self, code: Mapping[str, str], options: LinkOptions) -> dict[str, str]:
        return {}  # The IR is all there is.

    def link(
        self,
        code: Mapping[str, str],
        kernels: Sequence[str],
        functions: Sequence[list[Instruction]],
        objects: Sequence[bytes] = (),
        options: LinkOptions = DEFAULT_LINK_OPTIONS,
    ) -> Variant:
        text = "\n".join(code[kernel] for kernel in kernels)
        return Variant(target=self.target, device="reference", image=text.encode())


class ReferenceKernels:
    """Runs the kernels of a reference variant on host memory."""

    def __init__(self, image: bytes) -> None:
        self._kernels = parse_module(image.decode(), "<reference>").body.ops(KernelFunction)

    def run(self, index: int, operands: Sequence[int]) -> tuple[int, int, int] | None:
        """Give the number of the check that failed, and its two details, if one did."""
        kernel = self._kernels[index]
        values = [*kernel.arguments, *kernel.returned]
        sizes = operands[len(values) :]
        interpreter = Interpreter(dict(zip(kernel.region_symbols(), sizes, strict=True)))

        def array_at(value: Value, address: int) -> Array:
            shape = tuple(map(interpreter.size, value.shape))
            memory = ctypes.c_char * (math.prod(shape) * value.dtype.size_bytes)
            return np.ndarray(shape, value.dtype.numpy, memoryview(memory.from_address(address)))

        *arguments, result = map(array_at, values, operands, strict=False)
        try:
            (result[...],) = interpreter.run(kernel.body, arguments)
        except IndexOutOfRange as error:
            return kernel.body.ops(CheckedIndex).index(error.op), error.index, error.bound
        return None
