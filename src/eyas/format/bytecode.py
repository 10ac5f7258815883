"""The host program's instructions. Registers hold 64-bit integers: sizes and addresses.

An instruction is its opcode, the number of words that follow, its result register if it has one,
its immediates, then its operand registers.
"""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Opcode(enum.Enum):
    """Each is its number, whether it has a result, its immediates, and its least operand count."""

    CONST = (0, True, ("value",), 0)
    # `add` and `mul` end the call if they overflow. A division by zero gives zero.
    ADD = (1, True, (), 2)
    MUL = (2, True, (), 2)
    FLOORDIV = (3, True, (), 2)
    MIN = (4, True, (), 2)
    MAX = (5, True, (), 2)
    BROADCAST = (6, True, (), 2)  # The second if the first is 1, otherwise the first.
    THREADS = (7, True, (), 0)
    SIZE = (8, True, ("index",), 0)
    SET_SIZE = (9, False, ("index",), 1)
    BUFFER = (10, True, ("index",), 0)
    RESERVE = (11, True, (), 2)  # The address of a buffer, given its index and the bytes needed.
    CONSTANT = (12, True, ("index",), 0)
    LOAD = (13, True, (), 1)
    # Ends the call if its first operand is negative. The others are the site's details.
    CHECK = (14, False, ("site",), 1)
    # The operands are the words of `abi.Dispatch` from SCRATCH on, less FAILED_CHECK. The kernel's
    # check number n is the site `site + n`; `site` is -1 if it has no checks.
    DISPATCH = (15, False, ("kernel", "site"), 2)
    RETURN = (16, False, (), 0)
    # A variable is the one kind of register that changes: by `set`, which takes it and a value.
    VARIABLE = (17, True, (), 0)
    GET = (18, True, (), 1)
    SET = (19, False, (), 2)
    # Control flow nests: `if`, which tests as `check` does, is followed by two bodies and `loop` by
    # one, each closed by `end`. A register that is written in a body is read only there.
    IF = (20, False, (), 1)
    LOOP = (21, False, (), 0)
    EXIT_UNLESS = (22, False, (), 1)
    END = (23, False, (), 0)
    STATE = (24, True, ("index",), 0)

    def __init__(
        self, number: int, has_result: bool, immediates: tuple[str, ...], operands: int
    ) -> None:
        self.number = number
        self.has_result = has_result
        self.immediates = immediates
        self.operands = operands

    @property
    def bodies(self) -> int:
        return {"IF": 2, "LOOP": 1}.get(self.name, 0)


_BY_NUMBER = {opcode.number: opcode for opcode in Opcode}


class Instruction(NamedTuple):
    opcode: Opcode
    result: int | None
    immediates: tuple[int, ...]
    operands: tuple[int, ...]

    def __str__(self) -> str:
        named = zip(self.opcode.immediates, self.immediates, strict=True)
        parts = [*(f"{name}={value}" for name, value in named), *(f"r{r}" for r in self.operands)]
        target = "" if self.result is None else f"r{self.result} = "
        return f"{target}{self.opcode.name.lower()} {', '.join(parts)}".rstrip()


def encode(instructions: Iterable[Instruction]) -> list[int]:
    words: list[int] = []
    for opcode, result, immediates, operands in instructions:
        body = [*(() if result is None else (result,)), *immediates, *operands]
        words += [opcode.number, len(body), *body]
    return words


def decode(words: Sequence[int]) -> Iterator[Instruction]:
    position = 0
    while position < len(words):
        opcode, length = _BY_NUMBER[words[position]], words[position + 1]
        body = list(words[position + 2 : position + 2 + length])
        result = body.pop(0) if opcode.has_result else None
        count = len(opcode.immediates)
        yield Instruction(opcode, result, tuple(body[:count]), tuple(body[count:]))
        position += 2 + length


class Nested(NamedTuple):
    """An instruction with the bodies that follow it."""

    instruction: Instruction
    bodies: tuple[list[Nested], ...]


def nest(instructions: Iterable[Instruction]) -> list[Nested]:
    remaining = iter(instructions)
    body = []
    for instruction in remaining:
        if instruction.opcode is Opcode.END:
            break
        bodies = tuple(nest(remaining) for _ in range(instruction.opcode.bodies))
        body.append(Nested(instruction, bodies))
    return body
