"""State: tensors that keep their values from one call to the next, for all functions of a module.

A call sees the values that it started with, and its updates take effect as it returns.
"""

from collections.abc import Mapping

import numpy as np

from eyas.compiler.ir.attributes import DENSE, SYMBOL_REF, Dense, SymbolRef, list_of
from eyas.compiler.ir.builtin import Definition, Function, Module
from eyas.compiler.ir.core import Attribute, Builder, Op, Operands, Value
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array


class Declare(Definition):
    """A state tensor, with the value that each session starts from."""

    name = "state.declare"
    initial = Attribute(DENSE)


class _Access(Op):
    def verify(self) -> None:
        self.expect(isinstance(self.parent, Function), "state is used only at a function's top")

    def expect_declared(self, state: SymbolRef, value: Value, found: Mapping[str, Op]) -> None:
        declared = found.get(state.name)
        self.expect(isinstance(declared, Declare), f"{state} is not state")
        assert isinstance(declared, Declare)
        self.expect(declared.initial.type == value.type, f"{state} is {declared.initial.type}")


class Load(_Access):
    name = "state.load"
    pure = True
    result_count = 1
    state = Attribute(SYMBOL_REF)

    def verify_references(self, definitions: Mapping[str, Op]) -> None:
        self.expect_declared(self.state, self.result, definitions)


class Update(_Access):
    """Gives each of `states` a value. Of several for one state, the last holds.

    From the flow layer on, each value is written straight into the memory of its state.
    """

    name = "state.update"
    states = Attribute(list_of(SYMBOL_REF))
    values = Operands()

    def verify(self) -> None:
        super().verify()
        assert self.block is not None
        self.expect(len(self.states) == len(self.values), "each state takes one value")
        self.expect(len(self.block.ops(Update)) == 1, "a function has at most one update")

    def verify_references(self, definitions: Mapping[str, Op]) -> None:
        for state, value in zip(self.states, self.values, strict=True):
            self.expect_declared(state, value, definitions)


def is_all_zero_bits(array: Array) -> bool:
    return not np.ascontiguousarray(Dense(array).compact).reshape(-1).view(np.uint8).any()


def declare_state(module: Module, name: str, initial: Array) -> None:
    """Zeros, as a cache starts, take no memory here and no room in the file."""
    if is_all_zero_bits(initial):
        initial = np.broadcast_to(np.zeros((), initial.dtype), initial.shape)
    first_function = next(iter(module.functions), None)
    Builder(module.body, first_function).create(Declare, sym_name=name, initial=Dense(initial))


def load_state(b: Builder, name: str, type: TensorType) -> Value:
    return b.create(Load, (), [type], state=SymbolRef(name)).result


def update_state(b: Builder, values: Mapping[str, Value]) -> None:
    if values:
        b.create(Update, values.values(), states=tuple(map(SymbolRef, values)))
