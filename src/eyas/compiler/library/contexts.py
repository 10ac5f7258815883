"""The memory behind a context, and how generated code reports through it."""

from collections.abc import Callable
from typing import Final

from eyas.compiler.library.contents import Contents
from eyas.compiler.library.interface import Status
from eyas.compiler.library.records import Field, Record, Struct
from eyas.compiler.library.runtime_unit import Argument, RuntimeUnit, exchange
from eyas.compiler.library.tables import Tables
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I8, I32, I64, PTR, Val
from eyas.format.abi import Call

# `base` is for `free`. `address` is a little further on.
BLOCK: Final = Struct(Field("base", PTR), Field("address", PTR), Field("capacity_bytes", I64))


class Layout:
    """A context has room for the largest of the module's functions.

    Calls take turns with two banks of sizes and result blocks, so that one call's results can be
    the next one's inputs.
    """

    def __init__(self, runtime: RuntimeUnit, contents: Contents, tables: Tables) -> None:
        self.runtime, self.contents, self.tables = runtime, contents, tables
        functions = contents.program.functions
        self.most_outputs = max((len(f.outputs) for f in functions), default=0)
        self.most_sizes = max(
            (sum(len(p.shape) for p in (*f.inputs, *f.outputs)) for f in functions), default=0
        )
        self.most_buffers = max(
            (len(f.inputs) + len(f.outputs) + f.arena_blocks for f in functions), default=0
        )
        self.block_count = 2 * self.most_outputs + max(
            (f.arena_blocks for f in functions), default=0
        )
        self.struct = Struct(
            Field("call", I64, Call.WORD_COUNT),  # First, so that `reserve` finds the context.
            Field("failure", I64),  # The status that makes the whole context unusable.
            Field("is_busy", I64),
            Field("variant", PTR),
            Field("state_memory", PTR),
            Field("state", PTR, len(contents.program.state)),
            Field("bank", I64),
            # These four describe the running call.
            Field("function", PTR),
            Field("supplied", PTR),
            Field("refused_buffer", I64),
            Field("refused_bytes", I64),
            Field("sizes", I64, 2 * self.most_sizes),
            Field("buffers", I64, 2 * self.most_buffers),
            Field("blocks", I8, self.block_count * BLOCK.size_bytes),  # Both banks, then the arena.
            Field("message", I8, tables.message_bytes),
        )

    def at(self, address: Val) -> Context:
        return Context(self, address)

    def exclusively(self, b: KernelBuilder, body: str, *extra: Val) -> None:
        """End an export in a call of `body` with its parameters, if the context may be used."""
        context = self.at(b.parameters[0])
        with b.when(context.pointer.eq(0)):
            leave(b, Status.INVALID_ARGUMENT)
        with b.when(exchange(context.address("is_busy"), 1).ne(0)):
            leave(b, Status.BUSY)  # The message is the other thread's.
        status = b.variable(b.resize(context["failure"], I32))
        with b.when(status.get().eq(Status.OK)):
            context["message"] = 0
            status.set(b.call_for(I32, body, *b.parameters, *extra))
        exchange(context.address("is_busy"), 0)
        b.leave(status.get())


class Context(Record):
    def __init__(self, layout: Layout, address: Val) -> None:
        super().__init__(layout.struct, address)
        self._layout, self._b = layout, address.builder

    def word(self, index: Val | int) -> Val:
        """The address of a word of the call."""
        return self.address("call", index)

    def block(self, index: Val) -> Record:
        return BLOCK.at(self.address("blocks"), index)

    def say(self, format: Val | str, *arguments: Argument) -> None:
        """Add to the message, as `printf` would."""
        libc, b = self._layout.runtime.libc, self._b
        length = libc(b, "strlen", self.address("message"))
        room = self._layout.tables.message_bytes - length
        libc(b, "snprintf", self.address("message", length), room, format, *arguments)

    def say_shape(self, shape: Val, rank: Val) -> None:
        b, text = self._b, self._layout.runtime.text
        self.say("[")
        with b.loop(0, rank) as axis:
            format = b.select(axis.eq(0), text(b, "%lld"), text(b, ", %lld"))
            self.say(format, b.load(I64, b.offset(shape, axis, I64)))
        self.say("]")

    def fail_if(
        self,
        condition: Val,
        format: str,
        *arguments: Argument,
        status: Status = Status.INVALID_ARGUMENT,
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """Return from the function with a status and a message."""
        with self._b.when(condition):
            self.say(format, *arguments)
            then()
            leave(self._b, status)


def leave(b: KernelBuilder, status: Status) -> None:
    b.leave(b.const(I32, status))


def pass_on_failure(status: Val) -> None:
    with status.builder.when(status.ne(Status.OK)):
        status.builder.leave(status)
