"""A small typed builder of LLVM functions, with structured loops and explicit vectors.

`with` emits control flow, while Python's `for` and `if` unroll and specialise. It writes LLVM's
text directly, which hides blocks and phi nodes and leaves no object graph to build and print.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Final

from eyas.compiler.targets.kernel.scopes import Scopes
from eyas.compiler.targets.kernel.values import I1, I8, I32, I64, PTR, Arg, Ty, Val

_INTEGER_FOLDS: Final[dict[str, Callable[[int, int], int]]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_RIGHT_IDENTITIES: Final = {"add": 0, "sub": 0, "or": 0, "xor": 0, "mul": 1, "and": -1}
_SIGNED_TESTS: Final[dict[str, Callable[[float, float], bool]]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
}


@dataclass
class Unit:
    """LLVM functions, declarations and constants by name. Equal names have equal text."""

    entries: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def function(
        self, name: str, parameters: Sequence[Ty], result: Ty | None = None, attributes: str = ""
    ) -> Iterator[KernelBuilder]:
        """Define a function. One with a result must end in `leave`."""
        b = KernelBuilder(self, parameters)
        yield b
        returns = result.text if result else "void"
        head = f"define hidden {returns} @{name}({', '.join(map(str, b.parameters))})"
        body = [*b.allocas, *b.scopes.stack[0].lines, "unreachable" if result else "ret void"]
        self.entries[name] = "\n".join([f"{head} {attributes} #0 {{", *body, "}"])

    def shared(
        self,
        name: str,
        parameters: Sequence[Ty],
        emit: Callable[[KernelBuilder], None],
        attributes: str = "",
    ) -> str:
        """Define a function without a result, unless it is there already. Gives its name."""
        if name not in self.entries:
            with self.function(name, parameters, None, attributes) as b:
                emit(b)
        return name

    def text(self, attributes: str) -> str:
        """An LLVM module in which every function has `attributes`."""
        return "\n".join([*self.entries.values(), f"attributes #0 = {{ nounwind {attributes} }}\n"])


class Variable:
    """A value that loops and branches may change. LLVM keeps it in a register."""

    def __init__(self, b: KernelBuilder, ty: Ty) -> None:
        self._b = b
        self._slot = b.alloca(ty)
        self.ty = ty

    def get(self) -> Val:
        return self._b.effect(self.ty, f"load {self.ty.text}, {self._slot}")

    def set(self, value: Arg) -> None:
        self._b.scopes.append(f"store {self._b.typed(value, self.ty)}, {self._slot}")


class KernelBuilder:
    def __init__(self, unit: Unit, parameters: Sequence[Ty]) -> None:
        self.unit = unit
        self.scopes = Scopes()
        self.allocas: list[str] = []
        self.parameters = [Val(self, ty, f"%p{i}", 0) for i, ty in enumerate(parameters)]
        self._exits: list[str] = []

    # Instructions

    def pure(self, ty: Ty, instruction: str, *operands: Val, min_depth: int = 0) -> Val:
        """An instruction that cannot trap and reads no changing memory."""
        depth = min_depth
        for operand in operands:
            if operand.depth > depth:
                depth = operand.depth
        scope = self.scopes.stack[depth]
        known: Val | None = scope.known.get(instruction)
        if known is None:
            known = scope.known[instruction] = Val(self, ty, self.scopes.fresh_name("%v"), depth)
            scope.lines.append(f"{known.text} = {instruction}")
        return known

    def effect(self, ty: Ty, instruction: str) -> Val:
        """An instruction that stays where it is written."""
        value = Val(self, ty, self.scopes.fresh_name("%v"), self.scopes.depth)
        self.scopes.append(f"{value.text} = {instruction}")
        return value

    def _declared(self, name: str, result: str, operands: Sequence[Val]) -> str:
        types = ", ".join(operand.ty.text for operand in operands)
        self.unit.entries.setdefault(name, f"declare {result} @{name}({types})")
        return f"call {result} @{name}({', '.join(map(str, operands))})"

    def intrinsic(self, name: str, *operands: Arg) -> Val:
        """`llvm.<name>` over operands and a result of one type, such as `sqrt` or `smin`."""
        values = self.unified(*operands)
        return self.target_intrinsic(f"llvm.{name}.{values[0].ty.mangled}", values[0].ty, *values)

    def target_intrinsic(self, full_name: str, result: Ty, *operands: Val) -> Val:
        """A pure intrinsic with any signature."""
        return self.pure(result, self._declared(full_name, result.text, operands), *operands)

    def void_intrinsic(self, full_name: str, *operands: Val) -> None:
        self.scopes.append(self._declared(full_name, "void", operands))

    def call(self, callee: str | Val, *arguments: Val) -> None:
        """Call a function of this unit, or one by its address."""
        self.scopes.append(self._call_text("void", callee, arguments))

    def call_for(self, result: Ty, callee: str | Val, *arguments: Val) -> Val:
        return self.effect(result, self._call_text(result.text, callee, arguments))

    @staticmethod
    def _call_text(result: str, callee: str | Val, arguments: Sequence[Val]) -> str:
        target = callee.text if isinstance(callee, Val) else f"@{callee}"
        return f"call {result} {target}({', '.join(map(str, arguments))})"

    # Constants and types

    def const(self, ty: Ty, number: float) -> Val:
        literal = ty.literal(number)
        text = literal if ty.lanes == 1 else f"splat ({ty.element.text} {literal})"
        return Val(self, ty, text, 0, int(literal) if ty.kind == "i" else number)

    def const_vector(self, element: Ty, numbers: Sequence[float]) -> Val:
        if len(numbers) == 1:
            return self.const(element, numbers[0])
        items = ", ".join(f"{element.text} {element.literal(number)}" for number in numbers)
        return Val(self, element.vector(len(numbers)), f"<{items}>", 0)

    def symbol(self, name: str) -> Val:
        """The address of a function or constant of this unit."""
        return Val(self, PTR, f"@{name}", 0)

    def table(self, name: str, element: Ty, numbers: Sequence[float]) -> Val:
        """The address of a read-only array."""
        items = ", ".join(f"{element.text} {element.literal(number)}" for number in numbers)
        array = f"[{len(numbers)} x {element.text}] [{items}]"
        self.unit.entries[name] = f"@{name} = private unnamed_addr constant {array}, align 16"
        return self.symbol(name)

    def typed(self, value: Arg, ty: Ty) -> Val:
        """`value` as a `ty`: a number becomes a constant, and a scalar is repeated."""
        if not isinstance(value, Val):
            return self.const(ty, value)
        if value.ty is ty:
            return value
        value = self.splat(value, ty.lanes)
        assert value.ty == ty, f"expected {ty.text}, not {value}"
        return value

    def unified(self, *operands: Arg) -> list[Val]:
        types = [operand.ty for operand in operands if isinstance(operand, Val)]
        ty = max(types, key=lambda ty: ty.lanes, default=I64)
        return [self.typed(operand, ty) for operand in operands]

    def cast(self, opcode: str, value: Val, element: Ty) -> Val:
        """One of LLVM's conversions, lane by lane."""
        ty = value.ty.like(element)
        return value if ty == value.ty else self.pure(ty, f"{opcode} {value} to {ty.text}", value)

    def resize(self, value: Val, element: Ty, *, signed: bool = True) -> Val:
        """An integer at another width."""
        if value.constant is not None and (signed or value.constant >= 0):
            return self.const(value.ty.like(element), value.constant)
        widen = "sext" if signed else "zext"
        return self.cast("trunc" if element.bits < value.ty.bits else widen, value, element)

    def bitcast(self, value: Val, ty: Ty) -> Val:
        """The same bits as another type. Given a scalar type of the lanes' width, lane by lane."""
        ty = value.ty.like(ty) if (ty.lanes, ty.bits) == (1, value.ty.bits) else ty
        return value if ty == value.ty else self.pure(ty, f"bitcast {value} to {ty.text}", value)

    # Arithmetic

    def binary(self, opcode: str, left: Arg, right: Arg) -> Val:
        """Any of LLVM's binary instructions. A divisor must be safe wherever it is defined."""
        a, b = self.unified(left, right)
        if opcode in _INTEGER_FOLDS:
            if a.constant is not None and b.constant is not None:
                return self.const(a.ty, _INTEGER_FOLDS[opcode](int(a.constant), int(b.constant)))
            if a.constant is not None and opcode != "sub":
                a, b = b, a
            if b.constant == _RIGHT_IDENTITIES[opcode]:
                return a
            if b.constant == 0 and opcode in ("mul", "and"):
                return b
        return self.pure(a.ty, f"{opcode} {a}, {b.text}", a, b)

    def compare(self, test: str, left: Arg, right: Arg) -> Val:
        """Any of the tests of `icmp` and `fcmp`."""
        a, b = self.unified(left, right)
        ty = a.ty.like(I1)
        if test in _SIGNED_TESTS and a.constant is not None and b.constant is not None:
            return self.const(ty, _SIGNED_TESTS[test](a.constant, b.constant))
        return self.pure(ty, f"{'fcmp' if a.ty.is_float else 'icmp'} {test} {a}, {b.text}", a, b)

    def select(self, condition: Val, if_true: Arg, if_false: Arg) -> Val:
        a, b = self.unified(if_true, if_false)
        if condition.lanes > 1:
            a, b = self.splat(a, condition.lanes), self.splat(b, condition.lanes)
        if condition.constant is not None:
            return a if condition.constant else b
        return self.pure(a.ty, f"select {condition}, {a}, {b}", condition, a, b)

    def fma(self, a: Arg, b: Arg, c: Arg) -> Val:
        """`a * b + c`, fused where the machine can."""
        x, y, z = self.unified(a, b, c)
        return self.intrinsic("fmuladd", x, y, z) if x.ty.is_float else x * y + z

    def min(self, a: Arg, b: Arg) -> Val:
        """Of signed integers."""
        x, y = self.unified(a, b)
        return self.select(x < y, x, y)

    def max(self, a: Arg, b: Arg) -> Val:
        """Of signed integers."""
        x, y = self.unified(a, b)
        return self.select(x > y, x, y)

    # Lanes

    def splat(self, value: Val, lanes: int) -> Val:
        if value.lanes == lanes:
            return value
        assert value.lanes == 1, f"{value} cannot have {lanes} lanes"
        ty = value.ty.vector(lanes)
        if value.constant is not None:
            return self.const(ty, value.constant)
        first = self.pure(ty, f"insertelement {ty.text} poison, {value}, i32 0", value)
        return self.shuffle(first, first, [0] * lanes)

    def shuffle(self, a: Val, b: Val, lanes: Sequence[int]) -> Val:
        """Pick two or more lanes from those of `a` followed by those of `b`."""
        order = f"<{len(lanes)} x i32> <{', '.join([f'i32 {lane}' for lane in lanes])}>"
        return self.pure(a.ty.vector(len(lanes)), f"shufflevector {a}, {b}, {order}", a, b)

    def lane(self, value: Val, index: Arg) -> Val:
        if value.lanes == 1:
            return value
        position = index if isinstance(index, Val) else self.const(I32, index)
        return self.pure(value.ty.element, f"extractelement {value}, {position}", value, position)

    def join(self, elements: Sequence[Val]) -> Val:
        """A vector of these scalars."""
        ty = elements[0].ty.vector(len(elements))
        vector = Val(self, ty, "poison", 0)
        for i, element in enumerate(elements):
            vector = self.pure(ty, f"insertelement {vector}, {element}, i32 {i}", vector, element)
        return vector

    def any(self, mask: Val) -> Val:
        if mask.lanes == 1:
            return mask
        return self.target_intrinsic(f"llvm.vector.reduce.or.{mask.ty.mangled}", I1, mask)

    def fold_lanes(self, value: Val, combine: Callable[[Val, Val], Val], until: int = 1) -> Val:
        """Combine lanes, as a tree, until so many are left."""
        while value.lanes > max(until, 2):
            half = value.lanes // 2
            low, high = (self.shuffle(value, value, range(i, i + half)) for i in (0, half))
            value = combine(low, high)
        return value if value.lanes == until else combine(self.lane(value, 0), self.lane(value, 1))

    # Memory

    def alloca(self, ty: Ty, count: int = 1) -> Val:
        slot = Val(self, PTR, self.scopes.fresh_name("%s"), 0)
        alignment = ", align 64" if count > 1 else ""
        self.allocas.append(f"{slot.text} = alloca {ty.text}, i64 {count}{alignment}")
        return slot

    def offset(self, pointer: Val, elements: Arg, element: Ty = I8) -> Val:
        """`pointer + elements`. A vector of offsets gives a vector of addresses."""
        count = elements if isinstance(elements, Val) else self.const(I64, elements)
        if count.constant == 0 and count.lanes == 1:
            return pointer
        ty = PTR.vector(max(pointer.lanes, count.lanes))
        instruction = f"getelementptr {element.element.text}, {pointer}, {count}"
        return self.pure(ty, instruction, pointer, count)

    def load(
        self, ty: Ty, pointer: Val, mask: Val | None = None, *, fixed: bool = False, align: int = 0
    ) -> Val:
        """Lanes that `mask` turns off are not read, and are zero. Several addresses gather.

        `fixed` promises that the memory does not change while the function runs. `align`
        promises an address that is a multiple of more than an element.
        """
        operands = [pointer]
        if mask is None and pointer.lanes == 1:
            instruction = f"load {ty.text}, {pointer}, align {align or ty.element_bytes}"
        else:
            operands += [self.typed(1 if mask is None else mask, ty.like(I1)), self.const(ty, 0)]
            kind = "load" if pointer.lanes == 1 else "gather"
            name = f"llvm.masked.{kind}.{ty.mangled}.{pointer.ty.mangled}"
            instruction = self._declared(name, ty.text, operands)
        if not fixed:
            return self.effect(ty, instruction)
        known: Val | None = self.scopes.recall(instruction)
        if known is not None:
            return known
        depth = self.scopes.outermost_always_reaching()
        return self.pure(ty, instruction, *operands, min_depth=depth)

    def store(self, value: Val, pointer: Val, mask: Val | None = None, *, align: int = 0) -> None:
        if mask is None and pointer.lanes == 1:
            self.scopes.append(f"store {value}, {pointer}, align {align or value.ty.element_bytes}")
            return
        kind = "store" if pointer.lanes == 1 else "scatter"
        name = f"llvm.masked.{kind}.{value.ty.mangled}.{pointer.ty.mangled}"
        enabled = self.typed(1 if mask is None else mask, value.ty.like(I1))
        self.void_intrinsic(name, value, pointer, enabled)

    def prefetch(self, pointer: Val) -> None:
        """Ask for a line to be brought near. Any address will do: this never faults."""
        read, keep_in_l2, data = (self.const(I32, flag) for flag in (0, 2, 1))
        self.void_intrinsic("llvm.prefetch.p0", pointer, read, keep_in_l2, data)

    def variable(self, initial: Val) -> Variable:
        variable = Variable(self, initial.ty)
        variable.set(initial)
        return variable

    # Control flow

    @contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        if condition.constant:
            yield
            return
        then, end = self.scopes.fresh_name("then"), self.scopes.fresh_name("end")
        opening = [f"br {condition}, label %{then}, label %{end}", f"{then}:"]
        with self.scopes.nested(opening, always_entered=False):
            yield
            self.scopes.append(f"br label %{end}", f"{end}:")

    def branch(
        self, condition: Val, if_true: Callable[[], None], if_false: Callable[[], None]
    ) -> None:
        if condition.constant is not None:
            (if_true if condition.constant else if_false)()
            return
        then, other, end = (self.scopes.fresh_name(name) for name in ("then", "else", "end"))
        opening = [f"br {condition}, label %{then}, label %{other}", f"{then}:"]
        with self.scopes.nested(opening, always_entered=False):
            if_true()
            # Still inside, so that what the other side hoists lands in front of the branch.
            self.scopes.append(f"br label %{end}", f"{other}:")
            self.scopes.stack[-1].known.clear()
            if_false()
            self.scopes.append(f"br label %{end}", f"{end}:")

    def choose(
        self, ty: Ty, condition: Val, if_true: Callable[[], Val], if_false: Callable[[], Val]
    ) -> Val:
        """As `select`, but only the chosen side runs."""
        result = Variable(self, ty)
        self.branch(condition, lambda: result.set(if_true()), lambda: result.set(if_false()))
        return result.get()

    @contextmanager
    def forever(self, *, always_entered: bool = False) -> Iterator[None]:
        """A loop that `break_if` ends. With `always_entered`, only its last statement may."""
        head, end = self.scopes.fresh_name("loop"), self.scopes.fresh_name("done")
        self._exits.append(end)
        with self.scopes.nested([f"br label %{head}", f"{head}:"], always_entered=always_entered):
            yield
            self.scopes.append(f"br label %{head}", f"{end}:")
        self._exits.pop()

    def break_if(self, condition: Val) -> None:
        onward = self.scopes.fresh_name("on")
        self.scopes.append(f"br {condition}, label %{self._exits[-1]}, label %{onward}")
        self.scopes.append(f"{onward}:")

    @contextmanager
    def loop(self, start: Arg, stop: Arg, step: Arg = 1) -> Iterator[Val]:
        """As `range`, with a positive step."""
        first, end, stride = self.unified(start, stop, step)
        known = [value.constant for value in (first, end, stride) if value.constant is not None]
        if len(known) == 3 and 0 < known[1] - known[0] <= known[2]:
            yield first
            return
        with self.when(first < end):
            counter = self.variable(first)
            with self.forever(always_entered=True):
                index = counter.get()
                yield index
                following = self.effect(index.ty, f"add nsw {index}, {stride.text}")
                counter.set(following)
                self.break_if(following >= end)

    def leave(self, result: Val | None = None) -> None:
        """Return from the function."""
        self.scopes.append(f"ret {result if result is not None else 'void'}")
        self.scopes.append(f"{self.scopes.fresh_name('dead')}:")
