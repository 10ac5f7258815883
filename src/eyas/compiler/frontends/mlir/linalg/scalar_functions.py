"""The functions that linalg's named ops apply. Each stands for another op by element type."""

from collections.abc import Callable, Sequence
from typing import Final

from eyas.compiler.frontends.mlir.linalg import arith, math
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.graph.composites.complex_numbers import Complex, Number
from eyas.compiler.ir.core import Value
from eyas.errors import InvalidModelError
from eyas.format.dtypes import DType

# For floats, for integers, and for i1.
_BINARY: Final = {
    "add": ("addf", "addi", "ori"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "andi"),
    "div": ("divf", "divsi", "divsi"),
    "div_unsigned": ("divf", "divui", "divui"),
    **dict.fromkeys(("max", "max_signed"), ("maximumf", "maxsi", "maxsi")),
    **dict.fromkeys(("min", "min_signed"), ("minimumf", "minsi", "minsi")),
    "max_unsigned": ("maximumf", "maxui", "maxui"),
    "min_unsigned": ("minimumf", "minui", "minui"),
}
_OTHERS: Final[dict[str, arith.Function]] = {
    **{name: function for name, function in math.UNARY.items() if name != "absf"},
    "abs": math.UNARY["absf"],
    "negf": arith.scalar_op("neg"),
    "reciprocal": lambda b, x: b.div(1, x),
    "square": lambda b, x: b.mul(x, x),
}
_ON_COMPLEX: Final[dict[str, Callable[..., Number]]] = {
    "add": lambda b, x, y: complex_numbers.partwise(b.add, x, y),
    "sub": lambda b, x, y: complex_numbers.partwise(b.sub, x, y),
    "mul": complex_numbers.multiply,
    "div": complex_numbers.divide,
}

ARITIES: Final = dict.fromkeys(_OTHERS, 1) | dict.fromkeys([*_BINARY, "powf"], 2) | {"select": 3}


def apply_function(b: GraphBuilder, name: str, operands: Sequence[Number]) -> Number:
    reals = [x for x in operands if isinstance(x, Value)]
    if name == "select" and not isinstance(operands[0], Complex):
        return complex_numbers.select(b, operands[0], *operands[1:])
    if len(reals) < len(operands):
        if name not in _ON_COMPLEX:
            raise InvalidModelError(f"{name} does not take complex numbers")
        return _ON_COMPLEX[name](b, *operands)
    if name in _BINARY:
        dtype = reals[0].dtype
        op = _BINARY[name][0 if dtype.is_float else 2 if dtype is DType.BOOL else 1]
        return arith.BINARY[op](b, *reals)
    return b.apply("pow", *reals) if name == "powf" else _OTHERS[name](b, *reals)
