"""Code for the scalar ops and conversions that `scalar_ops` defines."""

import math
from collections.abc import Callable
from functools import partial
from typing import Final

import numpy as np

from eyas.compiler.graph import scalar_ops
from eyas.compiler.targets.kernel import conversions, narrow_floats
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.math import (
    arctangent,
    erf,
    exponential,
    floats,
    integers,
    logarithm,
    pairs,
    power,
    remainder,
    trigonometric,
)
from eyas.compiler.targets.kernel.values import F32, F64, I1, I8, I32, Arg, Ty, Val
from eyas.errors import UnsupportedModelError
from eyas.format.dtypes import DType, Kind

type _Ops = dict[str, Callable[..., Val]]

_OPERATORS: Final[_Ops] = {
    "add": Val.__add__,
    "sub": Val.__sub__,
    "mul": Val.__mul__,
    "neg": Val.__neg__,
    "and": Val.__and__,
    "or": Val.__or__,
    "xor": Val.__xor__,
    "not": Val.__invert__,
    "eq": Val.eq,
    "ne": Val.ne,
    "lt": Val.__lt__,
    "le": Val.__le__,
}
_UNSIGNED_TESTS: Final = {"lt": "ult", "le": "ule"}
# These are also told whether the type is signed.
_INTEGER_OPS: Final[_Ops] = {
    "div": integers.divide,
    "rem": integers.remainder,
    "pow": integers.power,
    "min": partial(integers.extremum, greatest=False),
    "max": partial(integers.extremum, greatest=True),
    "abs": integers.absolute,
    "shift_left": integers.shift_left,
    "shift_right": integers.shift_right,
}
_FLOAT_OPS: Final[_Ops] = {
    "div": Val.__truediv__,
    "min": partial(floats.extremum, greatest=False),
    "max": partial(floats.extremum, greatest=True),
    "abs": floats.absolute,
    "copysign": floats.copysign,
    "sqrt": floats.sqrt,
    "exp": exponential.exp,
    "exp_nonpositive": exponential.exp_nonpositive,
    "expm1": exponential.expm1,
    "tanh": exponential.tanh,
    "logistic": exponential.logistic,
    "erf": erf.erf,
    "gelu": erf.gelu,
    "log": logarithm.log,
    "log1p": logarithm.log1p,
    "atan2": arctangent.atan2,
    "rem": remainder.remainder,
}
# These take the machine first.
_MACHINE_FLOAT_OPS: Final[_Ops] = {
    "floor": floats.floor,
    "ceil": floats.ceil,
    "trunc": floats.trunc,
    "round_even": floats.round_even,
    "fma": pairs.fused_multiply_add,
    "pow": power.power,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
}


def _is_narrow_float(dtype: DType) -> bool:
    return dtype.computed_as is not dtype


def storage_type(dtype: DType) -> Ty:
    """An element in memory. One that is narrower than a byte has zeros above it."""
    if dtype.kind is Kind.COMPLEX:
        raise UnsupportedModelError(f"kernels cannot compute with {dtype}")
    return Ty("f" if dtype in (DType.F32, DType.F64) else "i", 8 * dtype.size_bytes)


def register_type(dtype: DType) -> Ty:
    """An element in a register. An integer that is narrower than a byte is extended to one."""
    return I1 if dtype is DType.BOOL else storage_type(dtype.computed_as)


class Scalars:
    """Emits into one function. Values have their register type, and may be scalars or vectors.

    An op on a narrow float leaves its result as f32. Only storing and converting round it.
    """

    def __init__(self, b: KernelBuilder, machine: Machine) -> None:
        self.b = b
        self.machine = machine
        # The bits that narrow floats came from: a copy converts nothing, and keeps a NaN's payload.
        self._codes: dict[tuple[str, DType], Val] = {}

    def from_storage(self, value: Val, dtype: DType) -> Val:
        if dtype is DType.BOOL:
            return value.ne(0)
        if _is_narrow_float(dtype):
            decoded = narrow_floats.decode(self.machine, value, dtype)
            self._codes[decoded.text, dtype] = value
            return decoded
        return conversions.wrapped(value, dtype)

    def to_storage(self, value: Val, dtype: DType) -> Val:
        if dtype is DType.BOOL:
            return self.b.cast("zext", value, I8)
        if _is_narrow_float(dtype):
            code = self._codes.get((value.text, dtype))
            return narrow_floats.encode(self.machine, value, dtype) if code is None else code
        return value & ((1 << dtype.bits) - 1) if dtype.bits < 8 else value

    def constant(self, dtype: DType, number: float) -> Val:
        """An infinity stays one even if the type has none, so that it can start a reduction."""
        if dtype.is_float and math.isfinite(number):
            number = float(scalar_ops.convert(np.array(float(number)), dtype))
        return self.b.const(register_type(dtype), number)

    def apply(self, name: str, dtype: DType, *operands: Val) -> Val:
        """`dtype` is that of the last operand. Scalars among vectors are repeated."""
        if name == "select":
            return self.b.select(*operands)
        values = self.b.unified(*operands)
        if dtype.is_float:
            if name in _MACHINE_FLOAT_OPS:
                return _MACHINE_FLOAT_OPS[name](self.machine, *values)
            return (_FLOAT_OPS.get(name) or _OPERATORS[name])(*values)
        signed = dtype.kind is Kind.SIGNED
        if name in _UNSIGNED_TESTS and not signed:
            return self.b.compare(_UNSIGNED_TESTS[name], *values)
        if name in _INTEGER_OPS:
            result = _INTEGER_OPS[name](*values, signed=signed)
        else:
            result = _OPERATORS[name](*values)
        return result if result.ty.bits == 1 else conversions.wrapped(result, dtype)

    def convert(self, value: Val, source: DType, target: DType) -> Val:
        element = register_type(target)
        if source is target:
            return value
        if target is DType.BOOL:
            return value.ne(0)
        if _is_narrow_float(target):
            if not source.is_float:
                value = conversions.integer_before_narrowing(value, source, target)
            return self.from_storage(narrow_floats.encode(self.machine, value, target), target)
        if source.is_float and target.is_float:
            return self.b.cast("fpext" if element == F64 else "fptrunc", value, element)
        if source.is_float:
            return conversions.float_to_integer(value, target, element)
        if target.is_float:
            return conversions.integer_to_float(value, source, element)
        resized = self.b.resize(value, element, signed=source.kind is Kind.SIGNED)
        return conversions.wrapped(resized, target)

    def field_as_float(self, word: Val, position: Arg, bits: int) -> Val:
        """The signed integer that is field number `position` of `word`, from its lowest bits."""
        b, wide = self.b, self.b.resize(word, I32)
        if bits < word.ty.bits:
            wide = (wide << (32 - bits - position * bits)) >> (32 - bits)
        return b.cast("sitofp", wide, F32)

    def bitcast(self, value: Val, source: DType, target: DType) -> Val:
        stored = self.b.bitcast(self.to_storage(value, source), storage_type(target))
        return self.from_storage(stored, target)
